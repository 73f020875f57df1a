//! Heddle's node and commands find the active RM among others that are down, frozen or standing by.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::{fs, thread};

use heddle_testing::free_addresses;

use crate::cluster::Cluster;
use crate::sandbox::Sandbox;

#[test]
fn each_kind_of_call_reaches_the_active_rm() {
    let (cluster, outside) = (Cluster::start(Sandbox::new(), &[]), Sandbox::new());
    // The kernel accepts its connections, as it does those of a stopped process.
    let frozen = TcpListener::bind("127.0.0.2:0").unwrap();
    let ([down], frozen_address, standby) =
        (free_addresses(), frozen.local_addr().unwrap().to_string(), redirect_all());
    let tracker = heddle_conf::NodeSettings::load(&cluster.sandbox.path("conf")).unwrap().settings.rm.address;
    let own = &cluster.settings;
    let mut keys = vec![("ha.enabled".to_owned(), "true".to_owned()), ("ha.rm-ids".to_owned(), "a,b,c".to_owned())];
    for (port, active, other) in [
        ("address", &own.client, &down),
        ("scheduler.address", &own.scheduler, &down),
        ("resource-tracker.address", &tracker, &down),
        ("admin.address", &own.admin, &down),
        ("webapp.address", &own.web, &standby),
    ] {
        let each = [("a", frozen_address.clone()), ("b", other.clone()), ("c", active.to_string())];
        keys.extend(each.map(|(id, address)| (format!("{port}.{id}"), address)));
    }
    outside.configure(&[]);
    fs::rename(outside.path("conf/yarn-site.xml"), outside.path("conf/core-site.xml")).unwrap();
    let keys = keys.into_iter().map(|(key, value)| (format!("yarn.resourcemanager.{key}"), value));
    heddle_conf::write_properties(&outside.path("conf/yarn-site.xml"), keys).unwrap();

    let _nm = outside.spawn(&["nm", "--conf", "conf"]);
    let heddle = |args: &[&str]| outside.heddle(&[&args[..1], &["--conf", "conf"], &args[1..]].concat());
    assert_eq!(heddle(&["run", "echo", "found"]).exited(0), "found\n");
    let listing = heddle(&["apps", "--all"]);
    let app = listing.exited(0).split_whitespace().find(|word| word.starts_with("application_")).unwrap();
    assert!(heddle(&["explain", app]).exited(0).starts_with(app));
    heddle(&["admin", "refresh", "queues"]).exited(0);
}

/// The web port of a standby. Returns its address.
fn redirect_all() -> String {
    let listener = TcpListener::bind("127.0.0.2:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).for_each(drop);
            let _ =
                stream.write_all(b"HTTP/1.1 307 Temporary Redirect\r\ncontent-length: 0\r\nconnection: close\r\n\r\n");
        }
    });
    address
}
