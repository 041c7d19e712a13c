//! A real Mosquitto on a free loopback port, and a client that collects what is published on it.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use rumqttc::{Client, Event, MqttOptions, Packet, QoS};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

pub use crate::wait::{TIMEOUT, free_port};

/// A broker that ends when it is dropped. Sessions and retained messages survive [`Mosquitto::restart`].
pub struct Mosquitto {
    folder: TempDir,
    port: u16,
    process: Option<Child>,
}

impl Mosquitto {
    /// Starts a broker that admits anyone.
    pub fn start() -> Self {
        Self::start_with("")
    }

    /// Starts a broker with more lines in its configuration, after those of the open listener.
    pub fn start_with(extra: &str) -> Self {
        let mut broker = Self { folder: tempfile::tempdir().unwrap(), port: free_port(), process: None };
        // Started by root, Mosquitto would change to a user that may not exist. By default it also holds small
        // messages back for up to 40 ms, which tests of latency would charge to the appliance.
        let config = format!(
            "per_listener_settings true\nuser root\npersistence true\npersistence_location {}/\n\
             max_queued_messages 2000000\nset_tcp_nodelay true\nlistener {} 127.0.0.1\nallow_anonymous true\n{extra}\n",
            broker.folder.path().display(),
            broker.port,
        );
        fs::write(broker.folder.path().join("mosquitto.conf"), config).unwrap();
        broker.restart();
        broker
    }

    /// The open listener's port.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// The open listener's URL.
    pub fn url(&self) -> String {
        format!("mqtt://127.0.0.1:{}", self.port)
    }

    /// What the broker has logged since it last started.
    pub fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap_or_default()
    }

    /// Stops the broker in an orderly way.
    pub fn stop(&mut self) {
        if let Some(mut process) = self.process.take() {
            kill_process(Pid::from_child(&process), Signal::TERM).unwrap();
            process.wait().unwrap();
        }
    }

    /// Stops the broker if it is running, and starts it on the same port.
    pub fn restart(&mut self) {
        self.stop();
        let deadline = Instant::now() + TIMEOUT;
        while !self.launch() {
            assert!(Instant::now() < deadline, "Mosquitto did not start:\n{}", self.log());
        }
    }

    /// Makes the broker read its password and access files again.
    pub fn reload(&self) {
        kill_process(Pid::from_child(self.process.as_ref().unwrap()), Signal::HUP).unwrap();
    }

    /// Subscribes to a filter, and returns once the broker has confirmed it.
    pub fn subscribe(&self, filter: &str) -> Subscriber {
        Subscriber::connect(self.port, filter)
    }

    fn launch(&mut self) -> bool {
        let folder = self.folder.path();
        let mut command = Command::new(find_program("mosquitto"));
        command.arg("-c").arg(folder.join("mosquitto.conf")).stderr(File::create(folder.join("log")).unwrap());
        let mut process = command.spawn().unwrap();
        let deadline = Instant::now() + TIMEOUT;
        while process.try_wait().unwrap().is_none() && Instant::now() < deadline {
            if self.log().contains(" running") && TcpStream::connect((Ipv4Addr::LOCALHOST, self.port)).is_ok() {
                self.process = Some(process);
                return true;
            }
            thread::sleep(Duration::from_millis(10));
        }
        process.kill().unwrap();
        process.wait().unwrap();
        false
    }
}

impl Drop for Mosquitto {
    fn drop(&mut self) {
        if let Some(process) = &mut self.process {
            let _ = process.kill().and_then(|()| process.wait());
        }
    }
}

/// Debian installs the broker in `/usr/sbin`, which is not on an ordinary user's `PATH`.
fn find_program(name: &str) -> PathBuf {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::env::split_paths(&path).chain([Path::new("/usr/sbin").to_owned()]);
    let found = folders.map(|folder| folder.join(name)).find(|program| program.is_file());
    found.unwrap_or_else(|| panic!("{name} is not installed"))
}

/// A message as a subscriber received it.
#[derive(Debug, Clone)]
pub struct Message {
    /// Its topic.
    pub topic: String,
    /// Its payload.
    pub payload: Vec<u8>,
    /// Whether it was published before the subscription and kept by the broker.
    pub retained: bool,
    /// Its quality of service, 0 or 1.
    pub qos: u8,
    /// When it arrived.
    pub received: Instant,
}

impl Message {
    /// The payload as text.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.payload).into_owned()
    }

    /// The payload as JSON, or `null` if it is not JSON.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.payload).unwrap_or_default()
    }
}

#[derive(Default)]
struct Inbox {
    messages: Mutex<Vec<Message>>,
    changed: Condvar,
    subscribed: AtomicBool,
    closed: AtomicBool,
}

/// A client with a lasting session, so it misses no QoS 1 message when the broker restarts.
pub struct Subscriber {
    client: Client,
    inbox: Arc<Inbox>,
}

impl Subscriber {
    /// Subscribes to a filter on any broker on loopback, and returns once the broker has confirmed it.
    pub fn connect(port: u16, filter: &str) -> Self {
        static CLIENTS: AtomicUsize = AtomicUsize::new(0);
        let mut options =
            MqttOptions::new(format!("test-{}", CLIENTS.fetch_add(1, Ordering::Relaxed)), "127.0.0.1", port);
        options.set_clean_session(false).set_max_packet_size(1 << 26, 1 << 26);
        let (client, mut connection) = Client::new(options, 1000);
        client.subscribe(filter, QoS::AtLeastOnce).unwrap();
        let subscriber = Self { client, inbox: Arc::default() };
        let inbox = subscriber.inbox.clone();
        thread::spawn(move || {
            for event in connection.iter().take_while(|_| !inbox.closed.load(Ordering::Relaxed)) {
                match event {
                    Ok(Event::Incoming(Packet::SubAck(_))) => inbox.subscribed.store(true, Ordering::Relaxed),
                    Ok(Event::Incoming(Packet::Publish(publish))) => inbox.messages.lock().unwrap().push(Message {
                        topic: publish.topic,
                        payload: publish.payload.to_vec(),
                        retained: publish.retain,
                        qos: publish.qos as u8,
                        received: Instant::now(),
                    }),
                    Ok(_) => continue,
                    Err(_) => thread::sleep(Duration::from_millis(20)),
                }
                inbox.changed.notify_all();
            }
        });
        subscriber
            .wait_until("the subscription", |_| subscriber.inbox.subscribed.load(Ordering::Relaxed).then_some(()));
        subscriber
    }

    /// Adds a filter, and returns once the broker has confirmed it.
    pub fn also_subscribe(&self, filter: &str) {
        self.inbox.subscribed.store(false, Ordering::Relaxed);
        self.client.subscribe(filter, QoS::AtLeastOnce).unwrap();
        self.wait_until("the subscription", |_| self.inbox.subscribed.load(Ordering::Relaxed).then_some(()));
    }

    /// Publishes at QoS 1.
    pub fn publish(&self, topic: &str, payload: impl Into<Vec<u8>>) {
        self.client.publish(topic, QoS::AtLeastOnce, false, payload).unwrap();
    }

    /// Publishes at QoS 1 for the broker to keep.
    pub fn publish_retained(&self, topic: &str, payload: impl Into<Vec<u8>>) {
        self.client.publish(topic, QoS::AtLeastOnce, true, payload).unwrap();
    }

    /// Sends a node a command that has no `id` or `expires` yet, and gives its reply.
    pub fn command(&self, node: &str, id: &str, mut command: Value) -> Value {
        command["id"] = id.into();
        command["expires"] = "2999-01-01T00:00:00Z".into();
        self.publish(&format!("linewatch/{node}/command"), command.to_string());
        self.wait_for_json("/command/reply", |reply| reply["id"] == id)
    }

    /// The messages so far whose topic ends in `suffix`, oldest first.
    pub fn messages(&self, suffix: &str) -> Vec<Message> {
        self.inbox.messages.lock().unwrap().iter().filter(|message| message.topic.ends_with(suffix)).cloned().collect()
    }

    /// Forgets the messages so far, so that a later wait sees only new ones.
    pub fn clear(&self) {
        self.inbox.messages.lock().unwrap().clear();
    }

    /// The first message, past or future, whose topic ends in `suffix` and that passes `test`.
    pub fn wait_for(&self, suffix: &str, test: impl Fn(&Message) -> bool) -> Message {
        let wanted = |message: &&Message| message.topic.ends_with(suffix) && test(message);
        self.wait_until(&format!("a message on {suffix}"), |messages| messages.iter().find(wanted).cloned())
    }

    /// Like [`Subscriber::wait_for`], for a JSON payload.
    pub fn wait_for_json(&self, suffix: &str, test: impl Fn(&Value) -> bool) -> Value {
        self.wait_for(suffix, |message| test(&message.json())).json()
    }

    /// Waits until `find` makes something of all the messages so far. Panics after [`TIMEOUT`].
    pub fn wait_until<T>(&self, what: &str, mut find: impl FnMut(&[Message]) -> Option<T>) -> T {
        let deadline = Instant::now() + TIMEOUT;
        loop {
            let messages = self.inbox.messages.lock().unwrap();
            if let Some(found) = find(&messages) {
                return found;
            }
            if Instant::now() > deadline {
                let last = messages.iter().rev().take(8).map(|m| format!("\n{} {:.2000}", m.topic, m.text()));
                let last: String = last.collect();
                drop(messages);
                panic!("gave up waiting for {what}; the last messages, newest first:{last}");
            }
            drop(self.inbox.changed.wait_timeout(messages, Duration::from_millis(100)).unwrap());
            // Lets a burst gather, as `find` looks at everything again.
            thread::sleep(Duration::from_millis(10));
        }
    }
}

impl Drop for Subscriber {
    fn drop(&mut self) {
        self.inbox.closed.store(true, Ordering::Relaxed);
        let _ = self.client.try_disconnect();
    }
}
