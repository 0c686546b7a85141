//! The certificate authority of the webhook. Only its key is stored, and every certificate is made from that when needed.
//!
//! Certificates of one key stand in for each other, so replicas need not agree on one. None expires: the key that would
//! renew it is in the same process, so an expiry could only cause an outage. It is the key that is rotated.

use k8s_openapi::{ByteString, api::core::v1::Secret};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, Error, IsCa, KeyPair};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, PrivatePkcs8KeyDer};
use serde_json::{Value, json};

const KEY: &str = "ca.key";

pub(crate) struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub fn generate() -> Result<Self, Error> {
        Self::with_key(KeyPair::generate()?)
    }

    /// None if the Secret has no key that can be used.
    pub fn read(secret: &Secret) -> Option<Self> {
        let pem = str::from_utf8(&secret.data.as_ref()?.get(KEY)?.0).ok()?;
        KeyPair::from_pem(pem).and_then(Self::with_key).ok()
    }

    fn with_key(key: KeyPair) -> Result<Self, Error> {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, "rolloutchain-webhook-ca");
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        CertifiedIssuer::self_signed(params, key).map(Self)
    }

    /// The `data` of its Secret.
    pub fn data(&self) -> Value {
        json!({KEY: ByteString(self.0.key().serialize_pem().into())})
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// A certificate for this name or address, with its own key.
    pub fn issue(&self, host: &str) -> Result<(CertificateDer<'static>, PrivateKeyDer<'static>), Error> {
        let key = KeyPair::generate()?;
        let certificate = CertificateParams::new([host.to_owned()])?.signed_by(&key, &self.0)?;
        Ok((certificate.into(), PrivatePkcs8KeyDer::from(key.serialize_der()).into()))
    }
}
