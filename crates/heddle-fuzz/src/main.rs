//! Runs the target that `HEDDLE_FUZZ` names under libFuzzer. `run` builds it and starts it.

#![no_main]

use std::path::Path;
use std::sync::LazyLock;
use std::{env, fs};

use heddle_fuzz::{TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = env::var("HEDDLE_FUZZ").unwrap_or_default();
    TARGETS.iter().find(|target| target.name == name).expect("HEDDLE_FUZZ names no target")
});

libfuzzer_sys::fuzz_target!(init: sow(), |input: &[u8]| (TARGET.run)(input));

/// The corpus is the folder that is named for the target.
fn sow() {
    for (number, seed) in (TARGET.seeds)().iter().enumerate() {
        fs::write(Path::new(TARGET.name).join(format!("seed-{number}")), seed).expect("the corpus cannot be written");
    }
}
