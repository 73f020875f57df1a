//! Everything around one RM for one case, and the playing of the case's lines.

use std::time::Duration;

use heddle_model::ContainerId;
use heddle_wire::proto;
use heddle_wire::rpc::RpcError;

use super::app::App;
use super::files::Files;
use super::node::Node;
use super::plans::Bookings;
use super::rig::{PATIENCE, Rig};
use super::script::{Line, matches, size};

/// Each node heartbeats and each AM calls allocate this often.
const TICK: Duration = Duration::from_millis(50);
/// The options of an expectation that are not facts.
const MODIFIERS: [&str; 6] = ["on", "id", "pri", "size", "hold", "within"];

pub(super) struct World {
    pub(super) rig: Rig,
    pub(super) files: Files,
    pub(super) nodes: Vec<Node>,
    pub(super) apps: Vec<App>,
    pub(super) bookings: Bookings,
    /// Every one that was ever granted, oldest first.
    pub(super) containers: Vec<Container>,
    /// What the last step with `throws=` threw.
    pub(super) thrown: Option<RpcError>,
}

/// One container, as its AM and its node each see it.
pub(super) struct Container {
    pub(super) id: ContainerId,
    pub(super) app: usize,
    pub(super) node: usize,
    pub(super) is_master: bool,
    pub(super) priority: i32,
    pub(super) request: i64,
    pub(super) size: proto::Resource,
    pub(super) version: i32,
    /// What the node reports once it has stopped.
    pub(super) exit_on_node: Option<i32>,
    /// What the RM told the AM.
    pub(super) exit_heard: Option<i32>,
    pub(super) is_released: bool,
    /// Whether it was named for preemption.
    pub(super) is_warned: bool,
    /// Whether the node was told to stop reporting it.
    pub(super) is_forgotten: bool,
}

impl World {
    /// Starts an RM with the settings at the top of `script`, and plays the rest. Each line is printed as it begins, so
    /// the output of a failed test ends at the line that failed.
    pub(super) fn play(script: &str) -> World {
        let lines = Line::all(script);
        let (opening, rest) = lines.split_at(lines.iter().take_while(|line| line.is_setting()).count());
        let mut files = Files::new(&lines);
        files.apply(opening);
        let rig = Rig::start(files.folder());
        let (nodes, apps, bookings, containers, thrown) = Default::default();
        let mut world = World { rig, files, nodes, apps, bookings, containers, thrown };
        world.follow(rest);
        world
    }

    pub(super) fn then(&mut self, script: &str) {
        self.follow(&Line::all(script));
    }

    pub(super) fn tick(&mut self) {
        self.rig.pass(TICK);
        while let Ok(grant) = self.rig.launches.try_recv() {
            self.launch(&grant);
        }
        (0..self.nodes.len()).for_each(|node| self.tick_node(node));
        (0..self.apps.len()).for_each(|app| self.tick_app(app));
    }

    pub(super) fn tick_until(&mut self, what: &str, mut is_done: impl FnMut(&mut World) -> bool) {
        for _ in 0..ticks_in(PATIENCE.as_secs_f64()) {
            if is_done(self) {
                return;
            }
            self.tick();
        }
        panic!("gave up waiting for {what}");
    }

    pub(super) fn sleep(&mut self, seconds: f64) {
        (0..ticks_in(seconds)).for_each(|_| self.tick());
    }

    pub(super) fn app(&self, name: &str) -> usize {
        self.apps.iter().position(|app| app.name == name).unwrap_or_else(|| panic!("no app is named {name}"))
    }

    pub(super) fn node(&self, name: &str) -> usize {
        self.nodes.iter().position(|node| node.name == name).unwrap_or_else(|| panic!("no node is named {name}"))
    }

    pub(super) fn container(&mut self, id: ContainerId) -> Option<&mut Container> {
        self.containers.iter_mut().find(|container| container.id == id)
    }

    /// Whether it passes the line's `on=`, `id=`, `pri=` and `size=`.
    pub(super) fn is_chosen(&self, container: &Container, line: &Line) -> bool {
        let (places, node) = (line.list("on"), &self.nodes[container.node].name);
        let amounts = |size: &proto::Resource| (size.memory_mib(), size.vcores());
        (places.is_empty() || places.iter().any(|place| place == node || place == self.files.rack(node)))
            && line.value("id").is_none_or(|id: i64| container.request == id)
            && line.value("pri").is_none_or(|priority: i32| container.priority == priority)
            && line.text("size").is_none_or(|text| amounts(&size(text, 1)) == amounts(&container.size))
    }

    fn follow(&mut self, lines: &[Line]) {
        for group in lines.chunk_by(|one, next| one.verb == next.verb || one.is_setting() && next.is_setting()) {
            match group[0].verb.as_str() {
                _ if group[0].is_setting() => self.files.apply(group),
                "expect" | "await" => self.settle(group),
                _ => group.iter().for_each(|line| self.act(line)),
            }
        }
        self.tick_until("every node to be within its memory", |world| !world.nodes.iter().any(Node::is_overfull));
    }

    fn act(&mut self, line: &Line) {
        println!("{}", line.shown);
        for subject in if line.words.is_empty() { vec![String::new()] } else { line.subjects() } {
            self.thrown = self.step(&subject, line).err();
            assert_eq!(self.thrown.as_ref().map(simple_name), line.text("throws"), "{subject}: {:?}", self.thrown);
        }
        line.refuse_unread_options();
    }

    /// Waits until all of `lines` are true together, and, for `expect`, have stayed so.
    fn settle(&mut self, lines: &[Line]) {
        let longest =
            |key, usual| ticks_in(lines.iter().filter_map(|line| line.value(key)).reduce(f64::max).unwrap_or(usual));
        let hold = if lines[0].verb == "expect" { longest("hold", 1.0) } else { 0 };
        let (within, mut held) = (longest("within", 25.0), 0);
        lines.iter().for_each(|line| println!("{}", line.shown));
        for waited in 0.. {
            let wrong: Vec<String> = lines.iter().flat_map(|line| self.mismatches(line)).collect();
            held = if wrong.is_empty() { held + 1 } else { 0 };
            if held > hold {
                return;
            }
            assert!(wrong.is_empty() || waited < within, "{}", wrong.join("\n"));
            self.tick();
        }
    }

    fn mismatches(&mut self, line: &Line) -> Vec<String> {
        let wanted: Vec<_> = line.options.iter().filter(|(key, _)| !MODIFIERS.contains(&key.as_str())).collect();
        assert!(!wanted.is_empty(), "the line expects nothing");
        let mismatch = |(key, expected): (&String, &String)| {
            let got = self.fact(line, key).unwrap_or("null".to_owned());
            (!matches(expected, &got)).then(|| format!("{}: got {key}={got}", line.shown))
        };
        wanted.into_iter().filter_map(mismatch).collect()
    }
}

impl Container {
    /// Neither side has any reason to think that it is over.
    pub(super) fn is_live(&self) -> bool {
        self.exit_on_node.is_none() && self.exit_heard.is_none() && !self.is_released
    }

    pub(super) fn stop(&mut self, exit: i32) {
        self.exit_on_node.get_or_insert(exit);
    }
}

pub(super) fn simple_name(error: &RpcError) -> &str {
    error.class.rsplit(['.', '$']).next().unwrap()
}

fn ticks_in(seconds: f64) -> u32 {
    (seconds / TICK.as_secs_f64()).ceil() as u32
}
