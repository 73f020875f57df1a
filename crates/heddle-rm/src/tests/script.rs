//! The lines of a case, and the words in them. `cases/README.md` describes the language.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::str::FromStr;

use heddle_wire::proto;

pub(super) struct Line {
    /// As written, after its number.
    pub(super) shown: String,
    pub(super) verb: String,
    pub(super) words: Vec<String>,
    pub(super) options: BTreeMap<String, String>,
    read: RefCell<BTreeSet<String>>,
}

impl Line {
    pub(super) fn all(script: &str) -> Vec<Line> {
        let rows =
            script.lines().map(str::trim).zip(1..).filter(|(text, _)| !text.is_empty() && !text.starts_with('#'));
        rows.map(|(text, number)| Line::parse(number, text)).collect()
    }

    pub(super) fn is_setting(&self) -> bool {
        ["set", "queue", "fair"].contains(&self.verb.as_str())
    }

    pub(super) fn subjects(&self) -> Vec<String> {
        names(&self.words[0])
    }

    pub(super) fn text(&self, key: &str) -> Option<&str> {
        self.read.borrow_mut().insert(key.to_owned());
        self.options.get(key).map(String::as_str)
    }

    pub(super) fn value<T: FromStr<Err: Debug>>(&self, key: &str) -> Option<T> {
        self.text(key).map(|text| text.parse().unwrap())
    }

    pub(super) fn list(&self, key: &str) -> Vec<String> {
        self.text(key).map(names).unwrap_or_default()
    }

    /// A misspelt option would otherwise weaken a case without anyone noticing.
    pub(super) fn refuse_unread_options(&self) {
        let unread: Vec<_> = self.options.keys().filter(|key| !self.read.borrow().contains(*key)).collect();
        assert!(unread.is_empty(), "`{}` does not take {unread:?}", self.verb);
    }

    fn parse(number: usize, text: &str) -> Line {
        let (verb, rest) = text.split_once(' ').unwrap_or((text, ""));
        let (mut words, mut options) = (Vec::new(), BTreeMap::new());
        if verb == "fair" {
            words.push(rest.to_owned());
        } else {
            for part in shlex::split(rest).expect("a quote is left open") {
                match part.split_once('=') {
                    Some((key, value)) => _ = options.insert(key.to_owned(), value.to_owned()),
                    None => words.push(part),
                }
            }
        }
        Line {
            shown: format!("line {number}: {text}"),
            verb: verb.to_owned(),
            words,
            options,
            read: RefCell::default(),
        }
    }
}

/// `n1,n4..n6` is n1, n4, n5 and n6.
fn names(text: &str) -> Vec<String> {
    let spell_out = |part: &str| match part.split_once("..") {
        Some((first, last)) => {
            let stem = first.trim_end_matches(|c: char| c.is_ascii_digit());
            let number = |name: &str| name[stem.len()..].parse::<u32>().unwrap();
            (number(first)..=number(last)).map(|number| format!("{stem}{number}")).collect()
        }
        None => vec![part.to_owned()],
    };
    text.split(',').flat_map(spell_out).collect()
}

/// `expected` is a word, a number, a size such as `2G`, or a range such as `4..6` or `4..`.
pub(super) fn matches(expected: &str, got: &str) -> bool {
    let amount = |text: &str| match text.strip_suffix('G') {
        _ if text.is_empty() => Some(f64::INFINITY),
        Some(gibibytes) => gibibytes.parse().ok().map(|count: f64| count * 1024.0),
        None => text.trim_end_matches('M').parse().ok(),
    };
    let (low, high) = expected.split_once("..").unwrap_or((expected, expected));
    match (amount(low), amount(high), got.parse()) {
        (Some(low), Some(high), Ok(got)) => (low..=high).contains(&got),
        _ => expected == got,
    }
}

/// `1536M`, `2G/4vcores` or `2G/1vcores/3widgets`.
pub(super) fn size(text: &str, vcores: i32) -> proto::Resource {
    let mut size = proto::Resource { memory_mib: Some(0), vcores: Some(vcores), custom: Vec::new() };
    for part in text.split('/') {
        let (amount, unit) = part.split_at(part.find(char::is_alphabetic).expect("a size has a unit"));
        let amount: i64 = amount.parse().unwrap();
        match unit {
            "G" => size.memory_mib = Some(amount * 1024),
            "M" => size.memory_mib = Some(amount),
            "vcores" => size.vcores = Some(amount.try_into().unwrap()),
            name => size.custom.push(proto::CustomAmount { name: name.into(), amount: Some(amount), units: None }),
        }
    }
    size
}

/// `10x2G`: so many containers of one size.
pub(super) fn batch(text: &str) -> (i32, proto::Resource) {
    let (count, each) = text.split_once('x').expect("a batch is COUNTxSIZE");
    (count.parse().unwrap(), size(each, 1))
}

/// `n7` is 127.0.2.7. A rack or `*` stays as it is.
pub(super) fn location(place: &str) -> String {
    place.strip_prefix('n').map_or(place.to_owned(), |number| format!("127.0.2.{number}"))
}

/// What Hadoop's `PlacementConstraintParser` makes of `notin,node,web`, `prefix/name=value` or `OR(one:other)`.
pub(super) fn constraint(text: &str) -> proto::Constraint {
    for (opening, kind) in [("AND(", proto::Composition::And), ("OR(", proto::Composition::Or)] {
        if let Some(inner) = text.strip_prefix(opening).and_then(|rest| rest.strip_suffix(')')) {
            let children = inner.split(':').map(constraint).collect();
            let composite = proto::CompositeConstraint { kind: kind.into(), children, timed_children: Vec::new() };
            return proto::Constraint { simple: None, composite: Some(composite) };
        }
    }
    let target = |kind: proto::TargetKind, key: &str, value: &str| proto::Target {
        kind: kind.into(),
        key: Some(key.to_owned()),
        values: vec![value.to_owned()],
    };
    let tag = |name| target(proto::TargetKind::Tag, "self", name);
    let (scope, target, least, most, comparison) = match *text.split([',', '=']).collect::<Vec<_>>() {
        ["in", scope, name] => (scope, tag(name), 1, i32::MAX, None),
        ["notin", scope, name] => (scope, tag(name), 0, 0, None),
        ["cardinality", scope, name, least, most] => {
            (scope, tag(name), least.parse().unwrap(), most.parse().unwrap(), None)
        }
        [key, value] => {
            ("node", target(proto::TargetKind::Attribute, key, value), -1, -1, Some(proto::Comparison::Equal))
        }
        _ => panic!("{text} is not a constraint"),
    };
    let simple = proto::SimpleConstraint {
        scope: scope.to_owned(),
        targets: vec![target],
        least: Some(least),
        most: Some(most),
        comparison: comparison.map(Into::into),
    };
    proto::Constraint { simple: Some(simple), composite: None }
}

#[test]
fn an_expectation_is_a_word_an_amount_or_a_range() {
    for (expected, got) in [("2G", "2048"), ("25", "25.0"), ("10..11", "11"), ("4..", "9"), ("LOST", "LOST"), ("", "")]
    {
        assert!(matches(expected, got), "{expected} {got}");
    }
    for (expected, got) in [("2G", "2"), ("10..11", "12"), ("4..", "3"), ("0", "null"), ("root.a", "root.b")] {
        assert!(!matches(expected, got), "{expected} {got}");
    }
}
