//! TLS through the system's OpenSSL, with each refusal named.

use std::path::Path;
use std::pin::Pin;

use linewatch_core::config::mqtt::TlsConfig;
use linewatch_core::delivery::LinkProblemKind as Kind;
use linewatch_core::secret::read_pem;
use linewatch_core::time::Timestamp;
use openssl::asn1::Asn1Time;
use openssl::error::ErrorStack;
use openssl::pkey::PKey;
use openssl::ssl::{SslConnector, SslMethod, SslVerifyMode, SslVersion};
use openssl::x509::store::X509StoreBuilder;
use openssl::x509::{X509, X509Ref, X509VerifyResult};
use tokio::net::TcpStream;
use tokio_openssl::SslStream;

use super::LinkError;

/// OpenSSL's `X509_V_ERR_CERT_NOT_YET_VALID` and `X509_V_ERR_CERT_HAS_EXPIRED`.
const NOT_YET_VALID: i32 = 9;
const HAS_EXPIRED: i32 = 10;

/// When a certificate expires, and whose it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Expiry {
    pub time: Timestamp,
    pub subject: &'static str,
}

/// The contents of the files.
#[derive(PartialEq, Eq)]
pub struct Pems {
    ca: Option<Vec<u8>>,
    certificate: Option<Vec<u8>>,
    key: Option<Vec<u8>>,
}

pub struct Tls {
    connector: SslConnector,
    /// That of this node's certificate.
    pub expiry: Option<Expiry>,
}

impl Pems {
    pub fn read(config: &TlsConfig) -> Result<Self, LinkError> {
        let read = |path: &Path| read_pem(path).map_err(|error| LinkError::new(Kind::BadCredentials, error));
        let [ca, certificate, key] =
            [&config.ca, &config.certificate, &config.key].map(|path| path.as_deref().map(read));
        Ok(Self { ca: ca.transpose()?, certificate: certificate.transpose()?, key: key.transpose()? })
    }

    pub fn load(&self) -> Result<Tls, LinkError> {
        let bad = |message: &str| LinkError::new(Kind::BadCredentials, message);
        let certificates = |pem: &[u8], key: &str| {
            let found = X509::stack_from_pem(pem).ok().filter(|found| !found.is_empty());
            found.ok_or_else(|| bad(&format!("the file `tls.{key}` holds no PEM certificate")))
        };
        let mut builder = SslConnector::builder(SslMethod::tls_client())?;
        builder.set_min_proto_version(Some(SslVersion::TLS1_2))?;
        if let Some(ca) = &self.ca {
            let mut store = X509StoreBuilder::new()?;
            certificates(ca, "ca")?.into_iter().try_for_each(|authority| store.add_cert(authority))?;
            builder.set_cert_store(store.build());
        }
        let mut expiry = None;
        if let (Some(certificate), Some(key)) = (&self.certificate, &self.key) {
            let mut chain = certificates(certificate, "certificate")?;
            expiry = chain.iter().filter_map(|link| expiry_of(link, "this node's certificate")).min();
            builder.set_certificate(&chain.remove(0))?;
            chain.into_iter().try_for_each(|link| builder.add_extra_chain_cert(link))?;
            // Without a passphrase to try, OpenSSL would ask the terminal for one.
            let key = PKey::private_key_from_pem_passphrase(key, b"");
            let key = key.map_err(|_| bad("the file `tls.key` holds no unencrypted PEM key"))?;
            let matched = builder.set_private_key(&key).and_then(|()| builder.check_private_key());
            matched.map_err(|_| bad("`tls.key` is not the key of `tls.certificate`"))?;
        }
        Ok(Tls { connector: builder.build(), expiry })
    }
}

impl Tls {
    /// Gives the stream, and the first expiry among the certificates of both ends.
    pub async fn connect(
        &self,
        host: &str,
        socket: TcpStream,
        clock_synchronised: bool,
    ) -> Result<(SslStream<TcpStream>, Option<Expiry>), LinkError> {
        let mut ssl = self.connector.configure()?.into_ssl(host)?;
        // A board with no battery boots in the past, and must still reach its broker.
        ssl.set_verify_callback(SslVerifyMode::PEER, move |verified, context| {
            verified || (!clock_synchronised && context.error().as_raw() == NOT_YET_VALID)
        });
        let mut stream = SslStream::new(ssl, socket)?;
        if let Err(error) = Pin::new(&mut stream).connect().await {
            return Err(match stream.ssl().verify_result() {
                X509VerifyResult::OK => LinkError::from_transport(error),
                result if result.as_raw() == HAS_EXPIRED => {
                    LinkError::new(Kind::CertificateExpired, "the broker's certificate has expired")
                }
                result => {
                    LinkError::new(Kind::CertificateRefused, format!("the broker's certificate is refused: {result}"))
                }
            });
        }
        let chain = stream.ssl().verified_chain().into_iter().flatten();
        let expiry = chain.filter_map(|link| expiry_of(link, "the broker's certificate")).chain(self.expiry).min();
        Ok((stream, expiry))
    }
}

fn expiry_of(certificate: &X509Ref, subject: &'static str) -> Option<Expiry> {
    let since_epoch = Asn1Time::from_unix(0).ok()?.diff(certificate.not_after()).ok()?;
    let seconds = i64::from(since_epoch.days) * 86_400 + i64::from(since_epoch.secs);
    Some(Expiry { time: Timestamp::from_unix_ms(seconds * 1000), subject })
}

impl From<ErrorStack> for LinkError {
    fn from(error: ErrorStack) -> Self {
        Self::new(Kind::BadCredentials, format!("OpenSSL cannot use the certificates: {error}"))
    }
}
