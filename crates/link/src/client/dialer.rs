//! Chooses the broker, the version of MQTT and the moment for each attempt to connect.

use std::time::Duration;

use linewatch_core::config::mqtt::{Broker, MqttConfig, Protocol};
use linewatch_core::delivery::LinkProblemKind as Kind;
use linewatch_core::secret::Secret;
use linewatch_core::time::Timestamp;
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout};

use super::codec::Codec;
use super::tls::{Pems, Tls};
use super::{Client, LinkError, Message};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const FIRST_DELAY: Duration = Duration::from_millis(100);
const MAX_DELAY: Duration = Duration::from_secs(10);

/// A connection that lasts this long ends the back-off.
const STABLE_AFTER: Duration = Duration::from_secs(1);

pub struct Dialer {
    config: MqttConfig,
    client_id: String,
    clock_synchronised: fn() -> bool,
    index: usize,
    delay: Duration,
    connected_at: Option<Instant>,
    pems: Option<Pems>,
    /// That of the latest attempt.
    password: Secret,
}

impl Dialer {
    pub fn new(config: &MqttConfig, client_id: String, clock_synchronised: fn() -> bool) -> Self {
        let config = config.clone();
        Self {
            config,
            client_id,
            clock_synchronised,
            index: 0,
            delay: FIRST_DELAY,
            connected_at: None,
            pems: None,
            password: Secret::new(""),
        }
    }

    pub fn broker(&self) -> &Broker {
        &self.config.brokers[self.index]
    }

    /// Tries the present broker. `will` is called once for each CONNECT packet.
    pub async fn dial(&mut self, mut will: impl FnMut() -> Option<Message>) -> Result<Client, LinkError> {
        let password = read_password(&self.config)?;
        self.password = password.clone();
        self.pems = self.broker().tls.then(|| Pems::read(&self.config.tls)).transpose()?;
        let tls = self.pems.as_ref().map(Pems::load).transpose()?;
        let mut sent_connect = false;
        let is_v5 = self.config.protocol != Protocol::V311;
        let mut outcome = self
            .attempt(is_v5, &password, tls.as_ref(), || {
                sent_connect = true;
                will()
            })
            .await;
        // An older broker answers MQTT 5 with a refusal in its own version, or just disconnects.
        let may_be_older =
            sent_connect && matches!(&outcome, Err(LinkError { kind: Kind::Refused | Kind::Unreachable, .. }));
        if self.config.protocol == Protocol::Auto && may_be_older {
            outcome = self.attempt(false, &password, tls.as_ref(), will).await;
        }
        self.connected_at = outcome.is_ok().then(Instant::now);
        // A broker often disconnects on an expired certificate before its reason can be read.
        match tls.and_then(|tls| tls.expiry).filter(|expiry| expiry.time < Timestamp::now()) {
            Some(expiry) if outcome.as_ref().is_err_and(|error| sent_connect || error.kind != Kind::Unreachable) => {
                Err(LinkError::new(Kind::CertificateExpired, format!("{} expired at {}", expiry.subject, expiry.time)))
            }
            _ => outcome,
        }
    }

    async fn attempt(
        &self,
        is_v5: bool,
        password: &Secret,
        tls: Option<&Tls>,
        will: impl FnOnce() -> Option<Message>,
    ) -> Result<Client, LinkError> {
        let broker = self.broker();
        let keep_alive_s = self.config.keep_alive_s;
        let connect = async {
            let socket =
                TcpStream::connect((broker.host.as_str(), broker.port)).await.map_err(LinkError::from_transport)?;
            socket.set_nodelay(true).map_err(LinkError::from_transport)?;
            let (stream, expiry) = match tls {
                Some(tls) => {
                    let (stream, expiry) = tls.connect(&broker.host, socket, (self.clock_synchronised)()).await?;
                    (Box::pin(stream) as super::Stream, expiry)
                }
                None => (Box::pin(socket) as super::Stream, None),
            };
            let login = self.config.username.as_deref().map(|name| (name, password.expose()));
            let codec = Codec::connect(is_v5, &self.client_id, keep_alive_s, login, will().as_ref())?;
            Client::handshake(stream, codec, keep_alive_s, expiry).await
        };
        timeout(CONNECT_TIMEOUT, connect)
            .await
            .unwrap_or_else(|_| Err(LinkError::new(Kind::Unreachable, "no answer in time")))
    }

    /// Whether the password file has changed, or the certificate files have changed into a usable set.
    pub fn has_new_credentials(&self) -> bool {
        // A file is empty for a moment while it is written in place.
        let is_new = |password: &str| !password.is_empty() && password != self.password.expose();
        read_password(&self.config).is_ok_and(|password| is_new(password.expose())) || self.has_new_certificates()
    }

    /// A set that is half replaced does not count.
    fn has_new_certificates(&self) -> bool {
        let differs = |old: &Pems| Pems::read(&self.config.tls).is_ok_and(|new| new != *old && new.load().is_ok());
        self.pems.as_ref().is_some_and(differs)
    }

    /// Moves on, and gives the wait before the next attempt. The jitter keeps a fleet from returning all at once.
    pub fn back_off(&mut self, prefer_first: bool) -> Duration {
        let was_stable = self.connected_at.take().is_some_and(|since| since.elapsed() >= STABLE_AFTER);
        self.index = if was_stable && prefer_first { 0 } else { (self.index + 1) % self.config.brokers.len() };
        if was_stable {
            self.delay = FIRST_DELAY;
        } else if self.index == 0 {
            self.delay = (self.delay * 2).min(MAX_DELAY);
        }
        let delay = if self.index == 0 { self.delay } else { FIRST_DELAY };
        delay.mul_f64(0.5 + fastrand::f64() / 2.0)
    }
}

/// Checks that the password, certificate and key files can be used.
pub fn check_credentials(config: &MqttConfig) -> Result<(), LinkError> {
    read_password(config)?;
    if config.brokers.iter().any(|broker| broker.tls) {
        Pems::read(&config.tls)?.load()?;
    }
    Ok(())
}

fn read_password(config: &MqttConfig) -> Result<Secret, LinkError> {
    let password = config.password.as_ref().map_or(Ok(Secret::new("")), |password| password.read());
    password.map_err(|error| LinkError::new(Kind::BadCredentials, error.to_string()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_round_of_the_brokers_waits_longer_with_jitter_up_to_a_limit() {
        let mut config = MqttConfig::new("mqtt://a".parse().unwrap());
        config.brokers.push("mqtt://b".parse().unwrap());
        let mut dialer = Dialer::new(&config, "id".into(), || true);
        let mut rounds = Vec::new();
        for _ in 0..20 {
            assert!(dialer.back_off(true) <= FIRST_DELAY && dialer.broker().host == "b");
            rounds.push(dialer.back_off(true));
        }
        assert!(rounds[0] <= 2 * FIRST_DELAY && rounds[18] != rounds[19]);
        assert!(rounds[7..].iter().all(|delay| (MAX_DELAY / 2..=MAX_DELAY).contains(delay)));
    }
}
