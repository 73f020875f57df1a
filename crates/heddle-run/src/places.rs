//! Where the tasks may run, as the rows of an ask. No I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use heddle_model::DEFAULT_RACK;
use heddle_wire::proto;

use crate::Args;

pub(crate) const ANYWHERE: &str = "*";

pub(crate) struct Places {
    /// Hosts and racks, as typed.
    wanted: Vec<String>,
    strict: bool,
    /// Each row's place, and whether a grant may be made at that level.
    rows: BTreeMap<String, bool>,
    /// Rows that no longer apply, which the RM keeps until it is told otherwise.
    withdrawn: BTreeSet<String>,
    absent: Vec<String>,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Row {
    pub(crate) place: String,
    pub(crate) count: u32,
    pub(crate) relax: bool,
}

impl Places {
    pub(crate) fn new(args: &Args) -> Places {
        let wanted = [&args.preferred[..], &args.required].concat();
        let strict = !args.required.is_empty();
        let rows = BTreeMap::from([(ANYWHERE.to_owned(), !strict)]);
        Places { absent: wanted.clone(), wanted, strict, rows, withdrawn: BTreeSet::new() }
    }

    /// The wanted places where no node is known to be running.
    pub(crate) fn absent(&self) -> &[String] {
        &self.absent
    }

    /// Takes the running nodes, and says whether the rows have changed.
    ///
    /// An RM grants on a host only if its rack has a row too. As in Hadoop's `AMRMClient`, a rack that is there just for
    /// that purpose is as strict as the whole ask, and a host that is not known is taken to be in the default rack.
    pub(crate) fn locate(&mut self, nodes: &[proto::NodeReport]) -> bool {
        let mut rows = BTreeMap::from([(ANYWHERE.to_owned(), !self.strict)]);
        self.absent.clear();
        for place in &self.wanted {
            let is_present = if place.starts_with('/') {
                rows.insert(place.clone(), true);
                nodes.iter().any(|node| node.rack() == place)
            } else {
                let mut hosts = nodes.iter().filter_map(|node| Some((node.id.as_ref()?.host(), node.rack())));
                let found = hosts.find(|(host, _)| host.eq_ignore_ascii_case(place));
                let (host, rack) = found.unwrap_or((place, DEFAULT_RACK));
                rows.insert(host.to_owned(), true);
                rows.entry(rack.to_owned()).or_insert(!self.strict);
                found.is_some()
            };
            self.absent.extend((!is_present).then(|| place.clone()));
        }
        let before = mem::replace(&mut self.rows, rows);
        let changed = before != self.rows;
        self.withdrawn.extend(before.into_keys());
        self.withdrawn.retain(|place| !self.rows.contains_key(place));
        changed
    }

    /// The rows that ask for `count` containers. Any one place may take them all.
    pub(crate) fn take_rows(&mut self, count: u32) -> Vec<Row> {
        let withdrawn = mem::take(&mut self.withdrawn).into_iter().map(|place| Row { place, count: 0, relax: true });
        withdrawn.chain(self.rows.iter().map(|(place, &relax)| Row { place: place.clone(), count, relax })).collect()
    }
}

#[cfg(test)]
mod tests {
    use heddle_model::NodeId;

    use super::*;
    use crate::args::tests::parse;

    fn node(host: &str, rack: &str) -> proto::NodeReport {
        let id = NodeId { host: host.into(), port: 1 };
        proto::NodeReport { id: Some((&id).into()), rack: Some(rack.to_owned()), ..Default::default() }
    }

    fn places(options: &[&str]) -> Places {
        let mut places = Places::new(&parse(&[options, &["true"]].concat()).unwrap());
        places.locate(&[node("a", "/r1"), node("b", "/r1"), node("c", "/r2")]);
        places
    }

    fn rows(places: &mut Places) -> String {
        let row = |row: Row| format!("{}={}{}", row.place, row.count, if row.relax { "" } else { "!" });
        places.take_rows(3).into_iter().map(row).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn rows_are_those_of_hadoops_client() {
        for (options, wanted) in [
            (&[][..], "*=3"),
            (&["--prefer", "a,B"], "*=3 /r1=3 a=3 b=3"),
            (&["--require", "a", "--require", "c"], "*=3! /r1=3! /r2=3! a=3 c=3"),
            (&["--require", "/r2"], "*=3! /r2=3"),
            (&["--require", "a,/r1,b,c"], "*=3! /r1=3 /r2=3! a=3 b=3 c=3"),
        ] {
            let mut places = places(options);
            assert_eq!(rows(&mut places), wanted);
            assert!(places.absent().is_empty());
        }
    }

    #[test]
    fn a_host_that_joins_later_brings_its_rack() {
        let mut places = places(&["--require", "d,/r9"]);
        assert_eq!(places.absent(), ["d", "/r9"]);
        assert_eq!(rows(&mut places), "*=3! /default-rack=3! /r9=3 d=3");
        assert!(!places.locate(&[]));
        assert!(places.locate(&[node("d", "/r3")]));
        assert_eq!(places.absent(), ["/r9"]);
        assert_eq!(rows(&mut places), "/default-rack=0 *=3! /r3=3! /r9=3 d=3");
        assert_eq!(rows(&mut places), "*=3! /r3=3! /r9=3 d=3");
    }
}
