//! TLS with a private authority and client certificates.

use std::fs;
use std::path::Path;

use linewatch_core::time::Timestamp;
use linewatch_tests::appliance::Appliance;
use linewatch_tests::mosquitto::{Mosquitto, free_port};
use openssl::asn1::Asn1Time;
use openssl::bn::BigNum;
use openssl::ec::{EcGroup, EcKey};
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkey::{PKey, Private};
use openssl::x509::extension::{BasicConstraints, SubjectAlternativeName};
use openssl::x509::{X509, X509Name};
use tempfile::TempDir;

use crate::rig::*;

struct Identity(X509, PKey<Private>);

impl Identity {
    /// An authority if it has no issuer, and otherwise a certificate for 127.0.0.1.
    fn new(name: &str, issuer: Option<&Self>, days_left: i64) -> Self {
        let curve = EcGroup::from_curve_name(Nid::X9_62_PRIME256V1).unwrap();
        let key = PKey::from_ec_key(EcKey::generate(&curve).unwrap()).unwrap();
        let day = |days: i64| Asn1Time::from_unix(Timestamp::now().unix_ms() / 1000 + days * 86_400).unwrap();
        let mut subject = X509Name::builder().unwrap();
        subject.append_entry_by_text("CN", name).unwrap();
        let subject = subject.build();
        let mut builder = X509::builder().unwrap();
        builder.set_version(2).unwrap();
        builder.set_serial_number(&BigNum::from_u32(fastrand::u32(1..)).unwrap().to_asn1_integer().unwrap()).unwrap();
        builder.set_subject_name(&subject).unwrap();
        builder.set_issuer_name(issuer.map_or(&subject, |issuer| issuer.0.subject_name())).unwrap();
        builder.set_pubkey(&key).unwrap();
        builder.set_not_before(&day(days_left - 400)).unwrap();
        builder.set_not_after(&day(days_left)).unwrap();
        let extension = match issuer {
            Some(_) => SubjectAlternativeName::new().ip("127.0.0.1").build(&builder.x509v3_context(None, None)),
            None => BasicConstraints::new().critical().ca().build(),
        };
        builder.append_extension(extension.unwrap()).unwrap();
        builder.sign(issuer.map_or(&key, |issuer| &issuer.1), MessageDigest::sha256()).unwrap();
        Self(builder.build(), key)
    }

    fn save(&self, folder: &Path, name: &str) {
        fs::write(folder.join(format!("{name}.pem")), self.0.to_pem().unwrap()).unwrap();
        fs::write(folder.join(format!("{name}.key")), self.1.private_key_to_pem_pkcs8().unwrap()).unwrap();
    }
}

/// A broker that demands a client certificate, with its TLS port and its authority. The files go in `folder`.
fn secure_broker(folder: &Path, days_left: i64) -> (Mosquitto, u16, Identity) {
    let authority = Identity::new("plant", None, 300);
    let port = free_port();
    authority.save(folder, "ca");
    Identity::new("broker", Some(&authority), days_left).save(folder, "broker");
    Identity::new("node", Some(&authority), 200).save(folder, "node");
    let folder = folder.display();
    let files = format!("cafile {folder}/ca.pem\ncertfile {folder}/broker.pem\nkeyfile {folder}/broker.key");
    let listener =
        format!("listener {port} 127.0.0.1\n{files}\nrequire_certificate true\nuse_identity_as_username true");
    (Mosquitto::start_with(&listener), port, authority)
}

const FILES: &str = "tls = { ca = 'ca.pem', certificate = 'node.pem', key = 'node.key' }";

#[test]
fn an_expired_certificate_is_named_loses_nothing_and_is_renewed_without_a_restart() {
    let folder = folder_with_backlog(20);
    let (broker, port, authority) = secure_broker(folder.path(), 250);
    let seen = broker.subscribe("linewatch/#");
    Identity::new("node", Some(&authority), -1).save(folder.path(), "node");
    let app = Appliance::start_in(folder, &quiet_config(&format!("mqtts://127.0.0.1:{port}"), FILES), &[]);
    app.wait_for_log("this node's certificate expired at");

    Identity::new("node", Some(&authority), 10).save(app.dir(), "node");
    expect_events_through(&seen, 20);
    seen.wait_for_json("/events", |event| {
        event["message"].as_str().is_some_and(|text| text.contains("certificate expires at"))
    });
    seen.wait_for_json("/health", |health| health["alarms"]["certificate"].is_string());

    Identity::new("node", Some(&authority), 200).save(app.dir(), "node");
    seen.wait_for_json("/events", |event| event["kind"] == "alarm_cleared" && event["alarm"] == "certificate");
}

#[test]
fn a_wrong_authority_host_name_or_certificate_is_refused_by_name() {
    let [folder, old] = [(); 2].map(|()| TempDir::new().unwrap());
    let (_broker, port, _) = secure_broker(folder.path(), 250);
    let (_expired_broker, old_port, _) = secure_broker(old.path(), -1);
    let stranger = Identity::new("stranger", None, 300);
    stranger.save(folder.path(), "stranger");
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let probe = |folder: &TempDir, address: String, files: &str| {
        let text = format!("url = 'mqtts://{address}'\n{files}");
        let config: linewatch_core::config::mqtt::MqttConfig =
            linewatch_core::config::parse(&text, folder.path()).unwrap();
        runtime.block_on(linewatch_link::probe(&config, &config.brokers[0])).map_err(|fault| fault.to_string())
    };
    assert_eq!(probe(&folder, format!("127.0.0.1:{port}"), FILES), Ok(()));
    for (host, files, expected) in [
        ("localhost", FILES.to_owned(), "hostname mismatch"),
        ("127.0.0.1", FILES.replace("ca.pem", "stranger.pem"), "the broker's certificate is refused"),
        ("127.0.0.1", String::new(), "the broker's certificate is refused"),
        ("127.0.0.1", FILES.replace("node.", "stranger."), "refused this node's certificate"),
        ("127.0.0.1", "tls = { ca = 'ca.pem' }".into(), "refused this node's certificate"),
        ("127.0.0.1", FILES.replace("node.key", "stranger.key"), "is not the key of"),
        ("127.0.0.1", FILES.replace("ca.pem", "ca.key"), "holds no PEM certificate"),
    ] {
        let error = probe(&folder, format!("{host}:{port}"), &files).unwrap_err();
        assert!(error.contains(expected), "{files}: {error}");
    }
    let error = probe(&old, format!("127.0.0.1:{old_port}"), FILES).unwrap_err();
    assert!(error.contains("the broker's certificate has expired"), "{error}");
}

#[test]
fn a_clock_in_the_past_reaches_its_broker_only_while_it_is_unsynchronised() {
    let folder = folder_with_backlog(0);
    let (_broker, port, _) = secure_broker(folder.path(), 5000);
    let config =
        linewatch_core::config::parse(&format!("url = 'mqtts://127.0.0.1:{port}'\n{FILES}"), folder.path()).unwrap();
    let store = linewatch_store::Store::open(folder.path(), Default::default(), "boot", Box::new(|_, _| {})).unwrap();
    let connects = |clock_synchronised: fn() -> bool| {
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
            let (link, _) = linewatch_link::Link::start("n", &config, store.outbox(), clock_synchronised);
            link.changed().await;
            link.health().connected
        })
    };
    assert_eq!([connects(|| false), connects(|| true)], [true, false]);
}
