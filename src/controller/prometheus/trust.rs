//! `--prometheus-ca-file`, which may hold the server's own certificate.
//!
//! `openssl req -x509` marks a self-signed certificate as an authority. Go and curl take that from a server that they
//! were told to trust, and rustls has no option for it.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use reqwest::ClientBuilder;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_name,
    },
    crypto::{verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
};

use crate::controller::crypto::{install_provider, provider};

pub(super) fn configure(client: ClientBuilder, ca_file: Option<&Path>, is_tls: bool) -> Result<ClientBuilder, Error> {
    install_provider();
    let tls = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
    let Some(file) = ca_file.map(|file| CaFile(file.into())) else {
        // Plain HTTP must work on a machine that has no authorities.
        return Ok(if is_tls { client } else { client.tls_certs_only([]) });
    };
    file.read()?;
    Ok(client.tls_backend_preconfigured(
        tls.dangerous().with_custom_certificate_verifier(Arc::new(file)).with_no_client_auth(),
    ))
}

/// It is read for each connection, since a Secret may be replaced.
#[derive(Debug)]
struct CaFile(PathBuf);

impl CaFile {
    fn read(&self) -> Result<(Vec<CertificateDer<'static>>, Arc<WebPkiServerVerifier>), Error> {
        let failed = |why: &dyn std::error::Error| Error::General(format!("{}: {why}", self.0.display()));
        let trusted: Vec<_> =
            CertificateDer::pem_file_iter(&self.0).and_then(Iterator::collect).map_err(|why| failed(&why))?;
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted.iter().cloned());
        Ok((
            trusted,
            WebPkiServerVerifier::builder_with_provider(roots.into(), provider())
                .build()
                .map_err(|why| failed(&why))?,
        ))
    }
}

impl ServerCertVerifier for CaFile {
    fn verify_server_cert(
        &self,
        own: &CertificateDer,
        issuers: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let (trusted, verifier) = self.read()?;
        match verifier.verify_server_cert(own, issuers, name, ocsp, now) {
            // Its dates have passed by the time that its issuer is looked at.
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
        verify_tls12_signature(message, signer, signature, &provider().signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        signer: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, signer, signature, &provider().signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        provider().signature_verification_algorithms.supported_schemes()
    }
}

fn is_about_its_issuer(error: &CertificateError) -> bool {
    match error {
        CertificateError::Other(other) => matches!(other.0.downcast_ref(), Some(webpki::Error::CaUsedAsEndEntity)),
        other => *other == CertificateError::UnknownIssuer,
    }
}
