//! The files of systemd-networkd and systemd-timesyncd.

use crate::site::{Interface, Role, SiteSettings};

/// The lease follows the hardware, and no server may rename the node.
const DHCP: &str = "[DHCPv4]\nClientIdentifier=mac\nUseHostname=no\n";
/// Cameras are not trusted with the device's routes, names or time.
const CAMERA_DHCP: &str = "UseGateway=no\nUseRoutes=no\nUseDNS=no\nUseNTP=no\n[Link]\nRequiredForOnline=no\n";

/// Each file's path from the root, and its text.
pub fn files(site: &SiteSettings) -> Vec<(String, String)> {
    let path = |name: &str| format!("run/systemd/network/10-linewatch-{name}.network");
    let mut files: Vec<_> =
        site.interfaces.iter().map(|interface| (path(&interface.name), network(interface))).collect();
    if files.is_empty() {
        files.push((path("any"), format!("[Match]\nType=ether\nKind=!*\n[Network]\nDHCP=ipv4\n{DHCP}")));
    }
    // The empty fallback keeps the device from calling the public servers that are built into timesyncd.
    let time = format!("[Time]\nNTP={}\nFallbackNTP=\n", site.time_servers.join(" "));
    files.push(("run/systemd/timesyncd.conf.d/linewatch.conf".into(), time));
    files
}

fn network(interface: &Interface) -> String {
    let is_camera = interface.role == Role::Camera;
    let mut lines = vec![format!("[Match]\nName={}\n[Network]", interface.name)];
    lines.push(interface.address.as_ref().map_or("DHCP=ipv4".into(), |address| format!("Address={address}")));
    lines.extend(interface.gateway.iter().map(|gateway| format!("Gateway={gateway}")));
    lines.extend(interface.dns.iter().map(|server| format!("DNS={server}")));
    if is_camera {
        // GigE Vision cameras fall back to a link-local address when nothing gives them one.
        lines.push("IPv6AcceptRA=no\nLinkLocalAddressing=ipv4".into());
    }
    lines.extend(interface.mtu.map(|bytes| format!("[Link]\nMTUBytes={bytes}")));
    format!("{}\n{DHCP}{}", lines.join("\n"), if is_camera { CAMERA_DHCP } else { "" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_plant_interface_has_a_way_out() {
        let files = files(&crate::site::tests::example());
        let [(_, plant), (camera_path, camera), (_, time)] = files.as_slice() else { panic!("{files:?}") };
        assert!(plant.contains("Name=eth0\n[Network]\nAddress=10.20.0.7/24\nGateway=10.20.0.1\nDNS=10.20.0.2\n"));
        assert!(camera_path.ends_with("eth1.network") && camera.contains("MTUBytes=9000"));
        assert!(camera.contains("UseGateway=no") && !camera.contains("\nGateway="));
        assert_eq!(time, "[Time]\nNTP=10.20.0.2\nFallbackNTP=\n");
    }
}
