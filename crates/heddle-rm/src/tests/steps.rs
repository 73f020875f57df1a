//! The steps of a case that change something.

use heddle_wire::proto;
use heddle_wire::rpc::RpcError;

use super::script::{Line, batch, constraint, location, size};
use super::world::World;

const ANY: &str = "*";
const NODE_VCORES: i32 = 100;

impl World {
    /// Does the line's step for one of its subjects.
    pub(super) fn step(&mut self, name: &str, line: &Line) -> Result<(), RpcError> {
        match line.verb.as_str() {
            "differs" => {}
            "sleep" => self.sleep(name.parse().unwrap()),
            "refresh" => self.rig.admin("refreshQueues", &())?,
            "label" => {
                let labels = vec![proto::Label { name: Some(name.to_owned()), exclusive: line.value("exclusive") }];
                self.rig.admin("addToClusterNodeLabels", &proto::AddLabelsRequest { labels, ..Default::default() })?;
            }
            "node" => {
                // The label comes first, so that the node never serves the wrong partition.
                if line.text("label").is_some() {
                    self.relabel(name, line)?;
                }
                let attribute = |pair: &String| {
                    let (name, value) = pair.split_once(':').unwrap();
                    proto::Attribute::new(&format!("nm.yarn.io/{name}"), value)
                };
                self.add_node(
                    name,
                    size(&line.words[1], NODE_VCORES),
                    line.list("attributes").iter().map(attribute).collect(),
                );
            }
            "relabel" => self.relabel(name, line)?,
            "leave" | "silence" | "wake" | "sicken" | "heal" | "enlarge" => self.node_step(self.node(name), line)?,
            "app" => self.add_app(name, line)?,
            "reserve" | "amend" | "cancel" => self.plan_step(name, line)?,
            "resubmit" | "kill" | "move" | "prioritize" => self.client_step(self.app(name), line)?,
            "finish" => {
                let exit = line.value("exit").unwrap_or(0);
                self.pick(self.app(name), line).into_iter().for_each(|at| self.containers[at].stop(exit));
            }
            _ => {
                let app = self.running(name);
                self.master_step(app, line)?;
            }
        }
        Ok(())
    }

    fn relabel(&mut self, name: &str, line: &Line) -> Result<(), RpcError> {
        let node = Some(proto::NodeId { host: Some(location(name)), port: Some(0) });
        let nodes = vec![proto::LabelsOfNode { node, labels: line.list("label") }];
        self.rig.admin("replaceLabelsOnNodes", &proto::ReplaceLabelsRequest { nodes, ..Default::default() })
    }

    fn node_step(&mut self, at: usize, line: &Line) -> Result<(), RpcError> {
        let node = &mut self.nodes[at];
        match line.verb.as_str() {
            "leave" => self.remove_node(at),
            verb @ ("silence" | "wake") => node.is_beating = verb == "wake",
            verb @ ("sicken" | "heal") => node.is_healthy = verb == "heal",
            _ => {
                node.size = size(&line.words[1], NODE_VCORES);
                let change = Some(proto::NewSize { size: Some(node.size.clone()), overcommit_ms: Some(-1) });
                let nodes = vec![proto::NodeSize { node: Some(node.id.clone()), change }];
                self.rig.admin("updateNodeResource", &proto::NodeSizesRequest { nodes })?;
            }
        }
        Ok(())
    }

    fn client_step(&mut self, at: usize, line: &Line) -> Result<(), RpcError> {
        let (app, owner) = (self.apps[at].id.into(), &self.apps[at].user);
        match line.verb.as_str() {
            "resubmit" => self.submit(at),
            "move" => {
                let request = proto::MoveRequest { app, queue: line.words[1].clone() };
                self.rig.client(owner, "moveApplicationAcrossQueues", &request)
            }
            "prioritize" => {
                let request = proto::PriorityRequest { app, priority: line.words[1].parse::<i32>().unwrap().into() };
                self.rig.client(owner, "updateApplicationPriority", &request)
            }
            _ => {
                let request = proto::KillRequest { app: Some(app), diagnostics: None };
                let user = line.text("user").unwrap_or(owner);
                assert!(self.rig.client::<proto::KillReply>(user, "forceKillApplication", &request)?.done());
                Ok(())
            }
        }
    }

    fn master_step(&mut self, app: usize, line: &Line) -> Result<(), RpcError> {
        match line.verb.as_str() {
            "register" => _ = self.register(app)?,
            "unregister" => {
                let status = format!("FINAL_STATUS_{}", line.text("final").unwrap_or("SUCCEEDED"));
                self.unregister(app, proto::FinalStatus::from_str_name(&status).unwrap())?;
            }
            "crash" => self.end_master(app, line.value("exit").unwrap_or(1)),
            verb @ ("pause" | "resume") => self.apps[app].is_paused = verb == "pause",
            _ => {
                let request = self.allocate_request(app, line);
                self.allocate(app, request, line.value("skew").unwrap_or(0))?;
            }
        }
        Ok(())
    }

    fn allocate_request(&mut self, app: usize, line: &Line) -> proto::AllocateRequest {
        let mut request = proto::AllocateRequest::default();
        match line.verb.as_str() {
            "ask" => request.asks = self.rows(line),
            "place" => request.constrained_asks.push(constrained_ask(line)),
            "blacklist" => {
                let [added, removed] =
                    ["add", "remove"].map(|key| line.list(key).iter().map(|it| location(it)).collect());
                request.blacklist = Some(proto::BlacklistChange { added, removed });
            }
            "release" => {
                for at in self.pick(app, line) {
                    self.containers[at].is_released = true;
                    request.releases.push(self.containers[at].id.into());
                }
            }
            "resize" => {
                let size = size(&line.words[2], 1);
                for container in self.pick(app, line).into_iter().map(|at| &self.containers[at]) {
                    let grows = size.memory_mib() > container.size.memory_mib();
                    request.updates.push(proto::Update {
                        version: container.version,
                        container: container.id.into(),
                        kind: if grows { proto::UpdateKind::Increase } else { proto::UpdateKind::Decrease }.into(),
                        size: Some(size.clone()),
                        execution: None,
                    });
                }
            }
            verb => panic!("there is no step {verb}"),
        }
        request
    }

    /// The rows that Hadoop's `AMRMClient` writes for so many tasks with the same preferences.
    fn rows(&self, line: &Line) -> Vec<proto::Ask> {
        let (count, size) = batch(&line.words[1]);
        let (named, relax) = (line.list("at"), line.value("strict") != Some(true));
        let mut places: Vec<(String, bool)> = named.iter().map(|place| (location(place), true)).collect();
        let racks = named.iter().filter(|place| !place.starts_with('/')).map(|node| self.files.rack(node));
        for implied in racks.chain([ANY]) {
            if !places.iter().any(|(place, _)| place == implied) {
                places.push((implied.to_owned(), relax));
            }
        }
        let row = |(place, relax): (String, bool)| proto::Ask {
            priority: Some(line.value("pri").unwrap_or(1).into()),
            request_id: Some(line.value("id").unwrap_or(0)),
            size: Some(size.clone()),
            count: Some(count),
            relax_locality: Some(relax),
            label: line.value("label").filter(|_| place == ANY),
            place: Some(place),
            execution: None,
        };
        places.into_iter().map(row).collect()
    }

    /// The app's oldest live tasks that pass the line's filters.
    fn pick(&self, app: usize, line: &Line) -> Vec<usize> {
        let count = line.words[1].parse().unwrap();
        let tasks = self.containers.iter().enumerate().filter(|(_, it)| it.app == app && !it.is_master && it.is_live());
        let chosen: Vec<usize> =
            tasks.filter(|(_, it)| self.is_chosen(it, line)).map(|(at, _)| at).take(count).collect();
        assert_eq!(chosen.len(), count, "the app holds too few such tasks");
        chosen
    }
}

fn constrained_ask(line: &Line) -> proto::ConstrainedAsk {
    let (count, size) = batch(&line.words[1]);
    proto::ConstrainedAsk {
        request_id: Some(line.value("id").unwrap_or(0)),
        priority: Some(line.value("pri").unwrap_or(1).into()),
        execution: Some(proto::ExecutionWish {
            execution: Some(proto::Execution::Guaranteed.into()),
            strict: Some(true),
        }),
        tags: line.list("tags"),
        sizing: Some(proto::Sizing { count: Some(count), size: Some(size) }),
        constraint: line.text("where").map(constraint),
    }
}
