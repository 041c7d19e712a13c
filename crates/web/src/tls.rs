//! The server's certificate and key.

use std::path::Path;

use linewatch_core::config::http::ServerTls;
use linewatch_core::secret::read_pem;
use openssl::error::ErrorStack;
use openssl::pkey::PKey;
use openssl::ssl::{SslAcceptor, SslMethod};
use openssl::x509::X509;

use crate::SetupError;

pub struct Identity {
    pub acceptor: SslAcceptor,
    /// The certificate's file as it was read. A certificate has only one key, so this tells whether either is new.
    pub chain_pem: Vec<u8>,
}

/// Offers TLS 1.2 and 1.3.
pub fn identity(ServerTls { certificate, key }: &ServerTls) -> Result<Identity, SetupError> {
    let chain_pem = read("tls.certificate", certificate)?;
    let unusable = |name, path: &Path, what| SetupError::new(name, format!("{} {what}", path.display()));
    let mut chain = X509::stack_from_pem(&chain_pem).unwrap_or_default().into_iter();
    let own = chain.next().ok_or_else(|| unusable("tls.certificate", certificate, "holds no PEM certificate"))?;
    // With a passphrase given, OpenSSL does not ask for one on the terminal.
    let private = PKey::private_key_from_pem_passphrase(&read("tls.key", key)?, b"")
        .map_err(|_| unusable("tls.key", key, "holds no PEM private key without a passphrase"))?;
    if !own.public_key().is_ok_and(|public| public.public_eq(&private)) {
        return Err(unusable("tls.key", key, "is not the key of the certificate"));
    }
    let build = || -> Result<_, ErrorStack> {
        let mut builder = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls_server())?;
        builder.set_certificate(&own)?;
        builder.set_private_key(&private)?;
        for issuer in chain {
            builder.add_extra_chain_cert(issuer)?;
        }
        Ok(Identity { acceptor: builder.build(), chain_pem })
    };
    build().map_err(|error| SetupError::new("tls", format!("OpenSSL refuses the certificate: {error}")))
}

fn read(key: &'static str, path: &Path) -> Result<Vec<u8>, SetupError> {
    read_pem(path).map_err(|error| SetupError::new(key, error))
}
