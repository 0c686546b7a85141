//! Whose certificate we accept, and which we show.

use std::{path::PathBuf, sync::Arc};

use parking_lot::Mutex;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        ResolvesClientCert, WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_name,
    },
    crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    sign::CertifiedKey,
};
use tower::BoxError;

pub(crate) struct Tls {
    pub trust: Trust,
    /// The name to expect in the certificate, if not the URL's.
    pub server_name: Option<String>,
    pub identity: Option<Arc<Identity>>,
}

#[derive(Debug)]
pub(crate) enum Trust {
    System,
    Pem(Vec<u8>),
    /// Read for each connection, since it may be replaced.
    File(PathBuf),
    Anyone,
}

impl Tls {
    pub fn trusting(trust: Trust) -> Self {
        Self { trust, server_name: None, identity: None }
    }

    pub(super) fn config(self) -> Result<ClientConfig, BoxError> {
        self.trust.certificates()?;
        let verifier = Verifier { trust: self.trust, provider: provider() };
        let builder = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        Ok(builder.with_client_cert_resolver(self.identity.unwrap_or_default()))
    }
}

impl Trust {
    fn certificates(&self) -> Result<Option<Vec<CertificateDer<'static>>>, String> {
        let (source, certificates) = match self {
            Self::System | Self::Anyone => return Ok(None),
            Self::Pem(pem) => ("the certificate authority".into(), CertificateDer::pem_slice_iter(pem).collect()),
            Self::File(file) => {
                (file.display().to_string(), CertificateDer::pem_file_iter(file).and_then(Iterator::collect))
            }
        };
        let certificates: Vec<_> = certificates.map_err(|error| format!("{source}: {error}"))?;
        if certificates.is_empty() { Err(format!("{source} holds no PEM certificate")) } else { Ok(Some(certificates)) }
    }
}

#[expect(deprecated, reason = "ring is the provider that kube is built with")]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

#[derive(Debug)]
struct Verifier {
    trust: Trust,
    provider: Arc<CryptoProvider>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer,
        issuers: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let provider = self.provider.clone();
        let trusted = match self.trust.certificates().map_err(Error::General)? {
            Some(trusted) => trusted,
            None if matches!(self.trust, Trust::Anyone) => return Ok(ServerCertVerified::assertion()),
            None => {
                return rustls_platform_verifier::Verifier::new(provider)?
                    .verify_server_cert(own, issuers, name, ocsp, now);
            }
        };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted.iter().cloned());
        let verifier = WebPkiServerVerifier::builder_with_provider(Arc::new(roots), provider).build();
        match verifier
            .map_err(|error| Error::General(error.to_string()))?
            .verify_server_cert(own, issuers, name, ocsp, now)
        {
            // Go and curl accept a certificate that is itself among the trusted. Its dates have passed by now.
            Err(Error::InvalidCertificate(why)) if trusted.contains(own) && is_about_its_issuer(&why) => {
                verify_server_name(&own.try_into()?, name).map(|()| ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        signer: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, signer, signature, &self.provider.signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        signer: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, signer, signature, &self.provider.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}

/// `openssl req -x509` marks a self-signed certificate as an authority, which rustls does not take from a server.
fn is_about_its_issuer(error: &CertificateError) -> bool {
    match error {
        CertificateError::Other(other) => matches!(other.0.downcast_ref(), Some(webpki::Error::CaUsedAsEndEntity)),
        other => *other == CertificateError::UnknownIssuer,
    }
}

/// A client certificate, which a credential plugin may replace.
#[derive(Debug, Default)]
pub(crate) struct Identity(Mutex<Option<Arc<CertifiedKey>>>);

impl Identity {
    pub fn set(&self, chain: &[u8], key: &[u8]) -> Result<(), BoxError> {
        let chain = CertificateDer::pem_slice_iter(chain).collect::<Result<_, _>>();
        let chain = chain.map_err(|error| format!("the client certificate: {error}"))?;
        let key = PrivateKeyDer::from_pem_slice(key).map_err(|error| format!("the client key: {error}"))?;
        *self.0.lock() = Some(Arc::new(CertifiedKey::new(chain, provider().key_provider.load_private_key(key)?)));
        Ok(())
    }
}

impl ResolvesClientCert for Identity {
    fn resolve(&self, _: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        self.0.lock().clone()
    }

    fn has_certs(&self) -> bool {
        self.0.lock().is_some()
    }
}
