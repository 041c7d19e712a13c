//! `linewatch fleet`.

mod list;
mod queues;
mod request;
mod rollout;
mod selection;
mod send;
mod table;

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::ArgPredicate;
use linewatch_core::command::Request;
use linewatch_core::config::mqtt::{Broker, MqttConfig, TlsConfig, check_prefix};
use linewatch_core::secret::Password;
use linewatch_link::fleet::Fleet;

use crate::appliance;
use crate::failure::Failure;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The broker, as mqtt://HOST[:PORT] or mqtts://HOST[:PORT]
    #[arg(long, value_name = "URL", env = "LINEWATCH_MQTT", hide_env_values = true, global = true)]
    mqtt: Option<String>,
    /// The topic levels before the nodes' ids
    #[arg(long, default_value = "linewatch", global = true)]
    prefix: String,
    /// The name to log in with
    #[arg(long, global = true)]
    username: Option<String>,
    /// A file that holds the password
    #[arg(long, value_name = "FILE", global = true, requires = "username")]
    password_file: Option<PathBuf>,
    /// The only certificate authorities to trust
    #[arg(long, value_name = "FILE", global = true)]
    ca: Option<PathBuf>,
    /// A client certificate
    #[arg(long, value_name = "FILE", global = true, requires = "key")]
    certificate: Option<PathBuf>,
    /// Its private key
    #[arg(long, value_name = "FILE", global = true, requires = "certificate")]
    key: Option<PathBuf>,
    /// Only the nodes with this id, in which * stands for anything; may be repeated
    #[arg(long = "node", value_name = "PATTERN", global = true)]
    nodes: Vec<String>,
    /// Print one JSON line per node
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Send a command to the nodes chosen with --node, at once or as a roll-out, and print their replies
    #[command(after_help = request::list_commands())]
    Send(SendArgs),
    /// Take back what is queued for the nodes chosen with --node
    Cancel {
        /// The roll-out's name. The default is all of them
        name: Option<String>,
    },
}

#[derive(Debug, clap::Args)]
struct SendArgs {
    /// Its name, such as pause or set_camera_rate
    command: String,
    /// Its fields, as NAME=VALUE, or NAME=@FILE for a file's text
    fields: Vec<String>,
    /// Seconds until the command expires and replies are no longer awaited; in a roll-out, 3600 for each wave
    #[arg(
        long,
        default_value_t = 90,
        default_value_ifs = rollout::FLAGS.map(|flag| (flag, ArgPredicate::IsPresent, "3600")),
        value_parser = clap::value_parser!(u32).range(1..=86_400)
    )]
    timeout: u32,
    /// Have each node check the command and say what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    rollout: rollout::Options,
}

impl SendArgs {
    fn timeout(&self) -> Duration {
        Duration::from_secs(self.timeout.into())
    }

    fn request(&self) -> Result<Request, Failure> {
        let request = request::build(&self.command, &self.fields, self.timeout())?;
        let request = Request { dry_run: self.dry_run.then_some(true).or(request.dry_run), ..request };
        if self.rollout.is_wanted() { self.rollout.name_request(request) } else { Ok(request) }
    }
}

pub fn run(args: Args) -> Result<(), Failure> {
    let config = args.broker()?;
    if args.action.is_some() && args.nodes.is_empty() {
        return Err(Failure::bad_input("choose the nodes with --node; --node '*' is all of them"));
    }
    // A mistyped command is refused before any connection is made.
    let request = if let Some(Action::Send(send)) = &args.action { Some(send.request()?) } else { None };
    appliance::runtime()?.block_on(async {
        let mut fleet = Fleet::connect(&config).await.map_err(Failure::failed)?;
        let nodes = selection::choose(&mut fleet, &args.nodes).await?;
        let outcome = match (&args.action, request) {
            (Some(Action::Send(send)), Some(request)) if send.rollout.is_wanted() => {
                rollout::Rollout::new(&send.rollout, request, send.timeout(), args.json).run(&mut fleet, nodes).await
            }
            (Some(Action::Send(send)), Some(request)) => {
                send::run(&mut fleet, &nodes, &request, send.timeout(), args.json).await
            }
            (Some(Action::Cancel { name }), _) => queues::cancel(&mut fleet, &nodes, name.as_deref(), args.json).await,
            _ => list::run(&fleet, &nodes, args.json),
        };
        fleet.disconnect().await;
        outcome
    })
}

impl Args {
    fn broker(&self) -> Result<MqttConfig, Failure> {
        let url = self.mqtt.as_ref().ok_or_else(|| Failure::bad_input("name the broker with --mqtt URL"))?;
        let ca = self.ca.clone();
        let certificate = self.certificate.clone();
        let key = self.key.clone();
        let config = MqttConfig {
            prefix: self.prefix.clone(),
            username: self.username.clone(),
            password: self.password_file.clone().map(Password::File),
            tls: TlsConfig { ca, certificate, key, ..TlsConfig::default() },
            ..MqttConfig::new(url.parse::<Broker>().map_err(Failure::bad_input)?)
        };
        check_prefix(&config.prefix).map_err(Failure::bad_input)?;
        if config.tls != TlsConfig::default() && !config.brokers[0].tls {
            return Err(Failure::bad_input("certificates need an encrypted connection: write mqtts://"));
        }
        linewatch_link::check_credentials(&config).map(|()| config).map_err(Failure::bad_input)
    }
}
