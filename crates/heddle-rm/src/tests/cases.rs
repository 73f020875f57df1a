//! One test for each file in `cases/`.

use std::fs;
use std::path::Path;

use super::world::World;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/cases");

macro_rules! cases {
    ($($name:ident)*) => {
        const NAMES: &[&str] = &[$(stringify!($name)),*];
        $(
            #[test]
            fn $name() {
                World::play(&fs::read_to_string(Path::new(FOLDER).join(file_name(stringify!($name)))).unwrap());
            }
        )*
    };
}

cases! {
    am_at_least_one am_passed_over am_queue_limit am_user_limit basic_am_retry basic_ask_table basic_bad_asks
    basic_blacklist basic_kill basic_lifecycle basic_node_leaves basic_release basic_replay basic_resize_container
    basic_rounding basic_unmanaged_am capacity_absolute capacity_acls capacity_app_counts capacity_app_priority
    capacity_auto_created capacity_closed_queues capacity_custom_resource capacity_dominant_resource capacity_elasticity
    capacity_fair_ordering capacity_guarantees capacity_hierarchy capacity_mappings capacity_json_rules capacity_maximum
    capacity_memory_only capacity_move_app capacity_parallel_apps capacity_refresh capacity_vector capacity_weights
    constraints_affinity constraints_attributes constraints_cardinality constraints_disabled constraints_processor
    fair_am_share fair_child_maximum fair_counts_vcores fair_default_placement fair_min_max fair_placement_rules
    fair_preemption fair_queue_tree fair_running_apps fair_weights heddle_free_space_before_preemption
    heddle_preempt_on_one_node heddle_racks_only heddle_reservation_am_limit
    heddle_reservation_at_once heddle_rewritten_ask labels_exclusive labels_partition_shares
    labels_shared locality_alternatives locality_free_host locality_preference locality_strict_beside_loose
    locality_strict preempt_between_queues preempt_default_damping preempt_inside_by_priority preempt_inside_by_user
    preempt_protected_queue preempt_warning users_active_share users_headroom users_idle_user users_limit_factor
    users_limit_percent users_weights reservation_acls reservation_admission reservation_amend_cancel
    reservation_average reservation_expiry reservation_fair reservation_gangs reservation_greedy_late
    reservation_move_on_expiry reservation_recurring reservation_refusals reservation_run reservation_shrink
    reservation_stages
}

#[test]
fn every_file_has_a_test() {
    for file in fs::read_dir(FOLDER).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()) {
        assert!(!file.ends_with(".case") || NAMES.iter().any(|name| file_name(name) == file), "add {file} to the list");
    }
}

#[test]
#[should_panic(expected = "line 4: expect a1 tasks=3: got tasks=2")]
fn an_expectation_that_is_not_met_fails() {
    World::play("node n1 2G\napp a1\nask a1 3x1G\nexpect a1 tasks=3");
}

fn file_name(test: &str) -> String {
    format!("{}.case", test.replace('_', "-"))
}
