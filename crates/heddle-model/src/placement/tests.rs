use super::*;

/// A path that ends in a dot is a parent, and one that ends in `.*` is a parent that makes leaves.
struct Queues(&'static [&'static str]);

impl QueueDirectory for Queues {
    fn find(&self, name: &str) -> Option<FoundQueue> {
        let mut found = self.0.iter().filter_map(|entry| {
            let path = entry.trim_end_matches(['.', '*']);
            (path == name || path.rsplit('.').next() == Some(name))
                .then(|| FoundQueue { path: path.into(), is_leaf: path == *entry })
        });
        found.next().filter(|_| found.next().is_none())
    }

    fn can_create(&self, path: &str) -> bool {
        path.rsplit_once('.').is_some_and(|(parent, _)| self.0.contains(&format!("{parent}.*").as_str()))
    }
}

const QUEUES: Queues =
    Queues(&["root.", "root.default", "root.a", "root.users.*", "root.teams.", "root.teams.a", "root.teams.ops"]);

fn place(rules: &PlacementRules, user: &str, groups: &[&str], queue: &str) -> Result<String, Rejection> {
    let groups: Vec<_> = groups.iter().map(|group| group.to_string()).collect();
    rules.place(&PlacementRequest { user, groups: &groups, app_name: "job%user", queue }, &QUEUES)
}

fn to(matcher: Matcher, path: &str, fallback: Fallback) -> MappingRule {
    MappingRule { matcher, action: MappingAction::Place { path: path.into(), create: true, fallback } }
}

fn mappings(overrides: bool, rules: impl Into<Vec<MappingRule>>) -> PlacementRules {
    PlacementRules::Mappings { rules: rules.into(), overrides }
}

fn rule(target: FairTarget, create: bool) -> FairRule {
    FairRule { target, create, parent: None }
}

fn fair(rules: impl Into<Vec<FairRule>>) -> PlacementRules {
    let declared = ["root", "root.a", "root.teams", "root.teams.ops"].map(String::from).into();
    PlacementRules::Fair { rules: rules.into(), declared }
}

#[test]
fn a_named_queue_beats_mappings_unless_they_override() {
    let rule = [to(Matcher::User("ann".into()), "ops", Fallback::Skip)];
    assert_eq!(place(&mappings(false, rule.clone()), "ann", &[], "default").unwrap(), "root.teams.ops");
    assert_eq!(place(&mappings(false, rule.clone()), "ann", &[], "root.default").unwrap(), "root.default");
    assert_eq!(place(&mappings(true, rule.clone()), "ann", &[], "root.a").unwrap(), "root.teams.ops");
    assert_eq!(place(&mappings(true, rule), "bob", &[], "nowhere").unwrap(), "nowhere");
}

#[test]
fn a_user_is_matched_by_their_name_and_placed_without_its_dots() {
    let rules = mappings(false, [to(Matcher::User("ann.lee".into()), "users.%user", Fallback::Skip)]);
    assert_eq!(place(&rules, "ann.lee", &[], "default").unwrap(), "root.users.ann_dot_lee");
    assert!(!rules.needs_groups());
}

#[test]
fn a_missing_ambiguous_or_parent_queue_takes_the_fallback() {
    for path in ["root.%user", "a", "teams", "%specified", "users.%primary_group"] {
        let with = |fallback| place(&mappings(false, [to(Matcher::All, path, fallback)]), "ann", &[], "default");
        assert_eq!(with(Fallback::Skip).unwrap(), "default", "{path}");
        assert_eq!(with(Fallback::PlaceDefault).unwrap(), "root.default", "{path}");
        assert!(matches!(with(Fallback::Reject), Err(Rejection::Throws(_))), "{path}");
    }
}

#[test]
fn the_default_can_be_changed_and_is_never_created() {
    let with = |default: &str| {
        let set = MappingRule { matcher: Matcher::All, action: MappingAction::SetDefault(default.into()) };
        place(&mappings(false, [set, to(Matcher::All, "%user", Fallback::PlaceDefault)]), "ann", &["ops"], "default")
    };
    assert_eq!(with("root.teams.%primary_group").unwrap(), "root.teams.ops");
    assert!(matches!(with("root.users.%user"), Err(Rejection::Throws(_))));
}

#[test]
fn the_secondary_group_is_the_first_with_a_queue_at_that_place() {
    let rules = mappings(false, [to(Matcher::Group("x".into()), "root.teams.%secondary_group", Fallback::Skip)]);
    assert_eq!(place(&rules, "ann", &["a", "x", "default", "ops"], "default").unwrap(), "root.teams.ops");
    assert_eq!(place(&rules, "ann", &["a", "ops"], "default").unwrap(), "default");
    assert!(rules.needs_groups());
}

#[test]
fn an_apps_name_is_not_searched_for_variables() {
    let rules =
        mappings(false, [to(Matcher::Application("%application".into()), "users.%application", Fallback::Skip)]);
    assert_eq!(place(&rules, "ann", &[], "default").unwrap(), "root.users.job%user");
}

#[test]
fn fair_rules_put_names_under_the_root() {
    let rules = fair([rule(FairTarget::Specified, true), rule(FairTarget::User, true)]);
    assert_eq!(place(&rules, "ann.lee", &[], "default").unwrap(), "root.ann_dot_lee");
    assert_eq!(place(&rules, "ann", &[], "ops").unwrap(), "root.ops");
    assert_eq!(place(&rules, "ann", &[], "root.default").unwrap(), "root.default");
    for illegal in [".a", "a.", " a"] {
        assert!(matches!(place(&rules, "ann", &[], illegal), Err(Rejection::Throws(_))), "{illegal}");
    }
}

#[test]
fn a_fair_rule_that_may_not_create_passes_over_queues_made_on_demand() {
    let rules = fair([rule(FairTarget::Specified, false), rule(FairTarget::Reject, true)]);
    assert_eq!(place(&rules, "ann", &[], "teams.ops").unwrap(), "root.teams.ops");
    assert!(matches!(place(&rules, "ann", &[], "teams.a"), Err(Rejection::Fails(_))));
}

#[test]
fn a_nested_rule_needs_a_parent_that_is_not_a_leaf() {
    let parent = Some(Box::new(rule(FairTarget::ExistingGroup, true)));
    let rules =
        fair([FairRule { parent, ..rule(FairTarget::User, true) }, rule(FairTarget::Queue("root.other".into()), true)]);
    assert!(rules.needs_groups());
    assert_eq!(place(&rules, "ann", &["x", "teams"], "default").unwrap(), "root.teams.ann");
    assert_eq!(place(&rules, "ann", &["a", "teams"], "default").unwrap(), "root.other");
    assert!(matches!(place(&rules, "ann", &[], "default"), Err(Rejection::Throws(_))));
}
