//! Ports for daemons whose files are written before they start.
//!
//! A port that the kernel chose can be chosen again as soon as it is closed. These are below the range that Linux
//! chooses from by default, and each is given out once, so it stays free until its daemon starts, and across restarts.

use std::net::{Ipv4Addr, SocketAddrV4};
use std::ops::Range;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

use parking_lot::Mutex;
use rustix::net::{AddressFamily, SocketFlags, SocketType, bind, socket_with, sockopt};

const PORTS: Range<u16> = 20_480..32_768;
const BLOCK: u16 = 256;
const HOST: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 2);

static SUPPLY: Mutex<Supply> = Mutex::new(Supply::new());

/// On 127.0.0.2.
pub fn free_addresses<const N: usize>() -> [String; N] {
    [(); N].map(|()| format!("{HOST}:{}", free_port()))
}

pub fn free_port() -> u16 {
    SUPPLY.lock().take()
}

struct Supply {
    unused: Range<u16>,
    /// Their names keep other test processes out of this one's blocks, until it ends.
    claims: Vec<UnixDatagram>,
}

impl Supply {
    const fn new() -> Supply {
        Supply { unused: 0..0, claims: Vec::new() }
    }

    fn take(&mut self) -> u16 {
        loop {
            if let Some(port) = self.unused.find(|&port| has_no_listener(port)) {
                return port;
            }
            let claim = |first: u16| {
                let name = SocketAddr::from_abstract_name(format!("heddle-test-ports-{first}")).ok()?;
                Some((first, UnixDatagram::bind_addr(&name).ok()?))
            };
            let (first, claim) = PORTS.step_by(BLOCK.into()).find_map(claim).expect("a block of ports for tests");
            self.claims.push(claim);
            self.unused = first..first + BLOCK;
        }
    }
}

/// The probe never listens, so it is in nobody's way even if a child that is being started has a copy of it.
fn has_no_listener(port: u16) -> bool {
    let probe = socket_with(AddressFamily::INET, SocketType::STREAM, SocketFlags::CLOEXEC, None).expect("a socket");
    sockopt::set_socket_reuseaddr(&probe, true).expect("SO_REUSEADDR");
    bind(&probe, &SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, port)).is_ok()
}

#[test]
fn no_port_is_given_twice_or_while_it_is_in_use() {
    let mut supplies = [Supply::new(), Supply::new()];
    let first = supplies[0].take();
    let _busy = std::net::TcpListener::bind((HOST, first + 1));
    let ports: std::collections::BTreeSet<u16> = (0..1000).map(|turn| supplies[turn % 2].take()).collect();
    assert_eq!((ports.len(), ports.contains(&first), ports.contains(&(first + 1))), (1000, false, false));
}
