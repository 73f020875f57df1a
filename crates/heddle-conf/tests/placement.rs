//! A capacity file's placement rules.

use std::fs;

use heddle_conf::{ConfError, Loaded, RmSettings, write_properties};
use heddle_model::{Fallback, MappingAction, MappingRule, Matcher, PlacementRules};
use tempfile::TempDir;

const QUEUES: [(&str, &str); 8] = [
    ("root.queues", "default,a,teams,users"),
    ("root.teams.queues", "a"),
    ("root.users.auto-queue-creation-v2.enabled", "true"),
    ("root.default.capacity", "1w"),
    ("root.a.capacity", "1w"),
    ("root.teams.capacity", "1w"),
    ("root.teams.a.capacity", "1w"),
    ("root.users.capacity", "1w"),
];

/// The folder also has `rules.json`, with `file` in it.
fn load(keys: &[(&str, &str)], file: &str) -> Result<Loaded<RmSettings>, ConfError> {
    let folder = TempDir::new().unwrap();
    let full =
        |key: &str| if key.starts_with("yarn.") { key.to_owned() } else { format!("yarn.scheduler.capacity.{key}") };
    let properties = QUEUES.iter().chain(keys).map(|(key, value)| (full(key), value.to_string()));
    write_properties(&folder.path().join("capacity-scheduler.xml"), properties).unwrap();
    fs::write(folder.path().join("rules.json"), file).unwrap();
    RmSettings::load(folder.path())
}

fn json_file(text: &str) -> Result<Loaded<RmSettings>, ConfError> {
    load(&[("mapping-rule-format", "json"), ("mapping-rule-json-file", "rules.json")], text)
}

fn to(matcher: Matcher, path: &str, create: bool, fallback: Fallback) -> MappingRule {
    MappingRule { matcher, action: MappingAction::Place { path: path.into(), create, fallback } }
}

#[test]
fn users_and_groups_come_before_application_names() {
    let keys = [
        ("yarn.scheduler.queue-placement-rules.app-name", "etl:root.a"),
        ("queue-mappings", " g : ops : teams.a ,\n u:%user:users.%user,"),
        ("queue-mappings-override.enable", "true"),
    ];
    let rules = [
        (Matcher::Group("ops".into()), "teams.a"),
        (Matcher::All, "users.%user"),
        (Matcher::Application("etl".into()), "root.a"),
    ];
    let rules = rules.map(|(matcher, path)| to(matcher, path, true, Fallback::PlaceDefault)).to_vec();
    assert_eq!(load(&keys, "").unwrap().settings.policy.placement, PlacementRules::Mappings { rules, overrides: true });
}

#[test]
fn a_mapping_is_refused_when_its_queue_could_never_take_an_app() {
    let with = |mapping: &str| load(&[("queue-mappings", mapping)], "");
    for path in ["default", "%user", "teams.%user", "users.new", "users.x.y", "users.x.%user", "%primary_group.a"] {
        assert!(with(&format!("u:ann:{path}")).is_ok(), "{path}");
    }
    for (mapping, expected) in [
        ("u:ann", "is not of the form"),
        ("x:ann:default", "is not of the form"),
        ("u:ann:a", "give the full path"),
        ("u:ann:teams", "is a parent queue"),
        ("u:ann:nowhere", "there is no queue \"nowhere\""),
        ("u:ann:teams.b", "there is no queue \"root.teams.b\""),
        ("u:ann:users.x.y.z", "there is no queue"),
        ("u:ann:default.%user", "is a leaf"),
        ("u:ann:root..a", "an empty part"),
    ] {
        let error = with(mapping).unwrap_err().to_string();
        assert!(error.contains("queue-mappings: ") && error.contains(expected), "{error}");
    }
}

#[test]
fn json_rules_are_read_from_a_file_unless_there_are_some_inline() {
    let text = "\u{feff}{\"rules\": [\r
        {\"type\": \"group\", \"matches\": 7, \"policy\": \"primaryGroupUser\", \"parentQueue\": \"users\", \"create\": false},
        {\"type\": \"user\", \"matches\": \"*\", \"policy\": \"defaultQueue\", \"fallbackResult\": \"reject\", \"note\": 1}]}";
    let loaded = json_file(text).unwrap();
    let rules = vec![
        to(Matcher::Group("7".into()), "users.%primary_group.%user", false, Fallback::Skip),
        to(Matcher::All, "%default", false, Fallback::Reject),
    ];
    assert_eq!(loaded.settings.policy.placement, PlacementRules::Mappings { rules, overrides: false });
    assert!(loaded.warnings.iter().any(|warning| warning.message.starts_with("rule 2: \"note\" is ignored")));

    let keys = [
        ("mapping-rule-format", "json"),
        ("mapping-rule-json-file", "rules.json"),
        ("mapping-rule-json", r#"{"rules":[]}"#),
    ];
    assert_eq!(load(&keys, text).unwrap().settings.policy.placement, PlacementRules::default());
}

#[test]
fn every_bad_json_rule_is_reported() {
    let text = r#"{"rules": [{"type": "group", "matches": "*", "policy": "custom"},
        {"type": "user", "matches": "ann", "policy": "user", "parentQueue": "nowhere"}]}"#;
    let problems = json_file(text).unwrap_err().problems;
    let expected = ["rule 1: a group cannot", "rule 1: give it a \"customPlacement\"", "rule 2: there is no queue"];
    assert_eq!(problems.len(), expected.len());
    assert!(problems.iter().zip(expected).all(|(problem, start)| problem.message.starts_with(start)), "{problems:?}");
    assert!(json_file("{\n\"rules\": [,]}").unwrap_err().to_string().contains("rules.json:2: "));
}
