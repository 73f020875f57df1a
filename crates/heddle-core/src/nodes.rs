//! What a node's coming, going and news mean for containers.

use heddle_sched::NodeKey;

use crate::containers::NODE_LOST;
use crate::{Core, NodeNews};

impl Core {
    pub(crate) fn on_node_unusable(&mut self, node: NodeKey) {
        if self.scheduler.books().node(node).is_some() {
            for container in self.scheduler.containers_on(node) {
                self.abort_container(container, NODE_LOST);
            }
            self.scheduler.remove_node(node);
        }
    }

    /// An unhealthy node still reports, and is still told what to kill and forget.
    pub(crate) fn on_node_news(&mut self, node: NodeKey, news: NodeNews) {
        if let Some(quiet) = news.quiet {
            self.scheduler.set_node_quiet(node, quiet);
        }
        news.told_to_kill.into_iter().for_each(|container| self.scheduler.node_told_to_kill(node, container));
        news.launched.into_iter().for_each(|container| self.on_container_launched(node, container));
        news.grown.into_iter().for_each(|(container, size)| self.on_container_grown(container, size));
        news.exited.into_iter().for_each(|exit| self.on_container_exited(node, exit));
    }
}
