//! The key by which a site vouches for the models that its nodes may be sent.

use std::path::Path;

use openssl::bn::BigNum;
use openssl::md::Md;
use openssl::pkey::{Id, PKey, Public};
use openssl::pkey_ctx::PkeyCtx;

/// The public half.
pub struct ModelKey(PKey<Public>);

impl ModelKey {
    /// Reads an ECDSA or RSA key in PEM.
    pub fn read(file: &Path) -> Result<Self, String> {
        let pem = linewatch_core::secret::read_pem(file)?;
        let key = PKey::public_key_from_pem(&pem).ok().filter(|key| [Id::EC, Id::RSA].contains(&key.id()));
        key.map(Self).ok_or_else(|| {
            format!("{} is no ECDSA or RSA public key in PEM, as `openssl pkey -pubout` writes", file.display())
        })
    }

    /// Checks the Base64 of what `openssl dgst -sha256 -sign` writes for the file with this checksum.
    pub fn verify(&self, sha256: &str, signature: Option<&str>) -> Result<(), String> {
        let signature = signature.ok_or("this node takes only signed models: the command needs a `signature`")?;
        let signature = openssl::base64::decode_block(&signature.split_whitespace().collect::<String>())
            .map_err(|_| "the signature is not Base64")?;
        let check = || {
            let mut context = PkeyCtx::new(&self.0)?;
            context.verify_init()?;
            context.set_signature_md(Md::sha256())?;
            context.verify(&BigNum::from_hex_str(sha256)?.to_vec_padded(32)?, &signature)
        };
        if check().unwrap_or(false) {
            Ok(())
        } else {
            Err("the signature is not that of this model by mqtt.model_key".into())
        }
    }
}
