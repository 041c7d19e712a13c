//! The nftables rules: nothing comes in unless it is configured, and nothing passes between networks.

use crate::site::{Protocol, Role, SiteSettings};

const ALWAYS: [&str; 6] = [
    "iifname \"lo\" accept",
    "ct state established,related accept",
    "icmp type echo-request accept",
    "icmpv6 type { echo-request, nd-neighbor-solicit, nd-neighbor-advert, nd-router-advert, mld-listener-query } accept",
    "udp sport 67 udp dport 68 accept",
    "udp sport 547 udp dport 546 accept",
];

pub fn rules(site: &SiteSettings) -> String {
    let mut input: Vec<String> = ALWAYS.map(String::from).into();
    for camera in site.interfaces.iter().filter(|interface| interface.role == Role::Camera) {
        // RTP and GigE Vision arrive on ports that are agreed at run time. Nothing else is open to a camera.
        input.push(format!("iifname \"{}\" udp dport 1024-65535 accept", camera.name));
        input.push(format!("iifname \"{}\" drop", camera.name));
    }
    if !site.ssh.authorized_keys.is_empty() {
        input.extend(open_port(Protocol::Tcp, 22, &site.ssh.from));
    }
    input.extend(site.open_ports.iter().flat_map(|open| open_port(open.protocol, open.port, &open.from)));
    format!(
        "flush ruleset\ntable inet linewatch {{\n\
         \tchain input {{\n\t\ttype filter hook input priority filter; policy drop;\n\t\t{}\n\t}}\n\
         \tchain forward {{\n\t\ttype filter hook forward priority filter; policy drop;\n\t}}\n}}\n",
        input.join("\n\t\t")
    )
}

fn open_port(protocol: Protocol, port: u16, from: &[String]) -> Vec<String> {
    let rule = match protocol {
        Protocol::Tcp => format!("tcp dport {port} accept"),
        Protocol::Udp => format!("udp dport {port} accept"),
    };
    if from.is_empty() {
        return vec![rule];
    }
    let family = |source: &str| if source.contains(':') { "ip6" } else { "ip" };
    from.iter().map(|source| format!("{} saddr {source} {rule}", family(source))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cameras_are_dropped_before_any_service_is_opened() {
        let mut site = crate::site::tests::example();
        assert!(!rules(&site).contains("dport 22 "));
        site.ssh.authorized_keys.push("ssh-ed25519 AAAA".into());
        site.ssh.from.push("fd00::/8".into());
        let rules = rules(&site);
        let after_cameras = rules.split_once("iifname \"eth1\" drop").unwrap().1;
        let opened: Vec<_> = after_cameras.lines().map(str::trim).filter(|line| line.ends_with("accept")).collect();
        let wanted = [
            "ip saddr 10.20.0.0/24 tcp dport 22 accept",
            "ip6 saddr fd00::/8 tcp dport 22 accept",
            "ip saddr 10.20.0.9 tcp dport 9100 accept",
        ];
        assert_eq!(opened, wanted);
    }
}
