//! What a case can observe. `None` is something that the RM does not report.

use std::collections::{BTreeMap, BTreeSet};

use heddle_wire::proto;

use super::rig::ADMIN;
use super::script::Line;
use super::world::{Container, World};

impl World {
    pub(super) fn fact(&mut self, line: &Line, key: &str) -> Option<String> {
        let subject = &line.words[0];
        if subject.starts_with("root") {
            return self.of_queue(subject, key);
        }
        if self.bookings.id(subject).is_some() {
            return self.of_reservation(subject, key);
        }
        if let Some(node) = self.nodes.iter().position(|node| node.name == *subject) {
            return self.of_node(node, key);
        }
        let apps: Vec<usize> = line.subjects().iter().map(|name| self.app(name)).collect();
        if let Some(state) = proto::AppState::from_str_name(&format!("APP_STATE_{key}")) {
            return Some(apps.iter().filter(|&&app| self.report(app).unwrap().state() == state).count().to_string());
        }
        match (self.of_containers(&apps, line, key), apps.as_slice()) {
            (Some(count), _) => Some(count.to_string()),
            (None, &[app]) => self.of_app(app, key),
            (None, _) => panic!("several apps have no `{key}`"),
        }
    }

    /// `None` for a key that is not about containers.
    fn of_containers(&self, apps: &[usize], line: &Line, key: &str) -> Option<usize> {
        let all = self.containers.iter().filter(|it| apps.contains(&it.app) && self.is_chosen(it, line));
        let (masters, tasks): (Vec<&Container>, Vec<&Container>) = all.partition(|it| it.is_master);
        let live = || tasks.iter().filter(|task| task.is_live());
        let mut per_node = BTreeMap::new();
        live().for_each(|task| *per_node.entry(task.node).or_insert(0) += 1);
        Some(match key {
            "tasks" => live().count(),
            "granted" => tasks.len(),
            "done" => tasks.iter().filter(|task| task.exit_heard.is_some()).count(),
            "warned" => tasks.iter().filter(|task| task.is_warned).count(),
            "mem" => live().map(|task| task.size.memory_mib() as usize).sum(),
            "nodes" => per_node.len(),
            "racks" => {
                per_node.keys().map(|&node| self.files.rack(&self.nodes[node].name)).collect::<BTreeSet<_>>().len()
            }
            "densest" => per_node.into_values().max().unwrap_or(0),
            "ams" => masters.iter().filter(|master| master.is_live()).count(),
            _ => {
                let exit = key.strip_prefix("exit:")?.parse().unwrap();
                tasks.iter().filter(|task| task.exit_heard == Some(exit)).count()
            }
        })
    }

    fn of_app(&mut self, at: usize, key: &str) -> Option<String> {
        let report = self.report(at).unwrap();
        let app = &self.apps[at];
        Some(match key {
            "state" => word(report.state().as_str_name()),
            "final" => word(report.final_status().as_str_name()),
            "queue" => report.queue?,
            "priority" => report.priority?.value().to_string(),
            "attempt" => report.attempt.unwrap_or_default().number().to_string(),
            "used" => report.usage?.used?.memory_mib().to_string(),
            "headroom" => app.master.last_reply.as_ref()?.headroom.as_ref()?.memory_mib().to_string(),
            "cluster" => app.master.last_reply.as_ref()?.node_count().to_string(),
            "inherited" => app.master.inherited.to_string(),
            "rejected" => app.rejected.to_string(),
            "error" => app.master.error.clone().unwrap_or("none".to_owned()),
            _ => panic!("an app has no `{key}`"),
        })
    }

    fn of_node(&mut self, node: usize, key: &str) -> Option<String> {
        if key == "running" {
            return Some(
                self.containers.iter().filter(|it| it.node == node && it.exit_on_node.is_none()).count().to_string(),
            );
        }
        let states = (0..16).filter(|&number| proto::NodeState::try_from(number).is_ok()).collect();
        let reply: proto::NodesReply =
            self.rig.client(ADMIN, "getClusterNodes", &proto::NodesRequest { states }).unwrap();
        let report = reply.reports.into_iter().find(|report| report.id.as_ref() == Some(&self.nodes[node].id))?;
        Some(match key {
            "state" => word(report.state().as_str_name()),
            "used" => report.used?.memory_mib().to_string(),
            "rack" => report.rack?,
            "label" => report.labels.join(","),
            _ => panic!("a node has no `{key}`"),
        })
    }

    pub(super) fn of_queue(&mut self, path: &str, key: &str) -> Option<String> {
        if key == "reservations" {
            return Some(self.listed(ADMIN, path, "").unwrap().len().to_string());
        }
        let request = proto::QueueRequest {
            queue: Some(path.to_owned()),
            with_apps: Some(true),
            with_children: Some(true),
            recursive: Some(false),
        };
        let report = self.rig.client::<proto::QueueReply>(ADMIN, "getQueueInfo", &request).unwrap().report;
        if key == "exists" {
            return Some(report.is_some().to_string());
        }
        let (report, percent) = (report?, |share: f32| format!("{:.1}", share * 100.0));
        Some(match key {
            "capacity" => percent(report.capacity()),
            "maximum" => percent(report.maximum_capacity()),
            "state" => word(report.state().as_str_name()),
            "apps" => report.apps.len().to_string(),
            "children" => report.children.len().to_string(),
            "used" => report.statistics?.allocated_mib().to_string(),
            "pending" => report.statistics?.pending_mib().to_string(),
            _ => panic!("a queue has no `{key}`"),
        })
    }
}

/// `APP_STATE_RUNNING` is `RUNNING`.
fn word(constant: &str) -> String {
    constant.splitn(3, '_').last().unwrap().to_owned()
}
