//! `heddle check`: what the daemons would make of a configuration, and what its queues can get.

mod masters;
mod sizes;
mod table;
mod tree;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::value_parser;
use heddle_conf::{Loaded, MAX_PROBLEMS, Review, RouterSettings};
use heddle_model::SchedulerPolicy;

/// The exit code for a mistake in the command line, which says nothing of the files.
const USAGE: u8 = 2;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Files to check instead of a folder: site files, resource types, and a capacity or a fair file
    #[arg(value_name = "FILE", conflicts_with = "conf")]
    files: Vec<PathBuf>,

    /// Show what each queue and one user can get on a cluster of this size, such as memory=512G,vcores=128
    #[arg(long, value_name = "SIZE")]
    cluster: Option<String>,

    /// The memory of a typical ApplicationMaster, for counting how many fit
    #[arg(long, value_name = "MB", default_value_t = 2048, requires = "cluster")]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    am_memory: u32,
}

/// Returns 1 if the RM, or the router whose folder it is, would refuse the files.
pub(crate) fn run(folder: Option<&Path>, args: &Args) -> Result<u8> {
    let mut review = match (args.files.is_empty(), folder) {
        (false, _) => Review::of_files(&args.files),
        (true, Some(folder)) if RouterSettings::are_in(folder) => return check_router(folder),
        (true, Some(folder)) => Review::of_folder(folder),
        (true, None) => {
            crate::say("name files, or a folder with --conf or HADOOP_CONF_DIR");
            return Ok(USAGE);
        }
    };
    let mut sections = Vec::new();
    if let Some(policy) = &review.policy {
        sections.push(files_read(&review.files));
        sections.push(tree::describe(policy));
        sections.push(match &args.cluster {
            None => "To see what each queue and one user can get, add --cluster memory=512G,vcores=128.".to_owned(),
            Some(text) => {
                let Some(cluster) = review.parse_size(text) else {
                    crate::say(&bad_size(text, policy));
                    return Ok(USAGE);
                };
                let preview = sizes::Preview::new(policy, cluster, args.am_memory.into());
                review.warnings.extend(masters::warnings(&preview, &review));
                preview.describe()
            }
        });
    }
    print(review, sections, "ResourceManager")
}

fn check_router(folder: &Path) -> Result<u8> {
    let (mut review, mut sections) = (Review::default(), Vec::new());
    match RouterSettings::load(folder) {
        Err(error) => review.errors = error.problems,
        Ok(Loaded { settings, warnings }) => {
            review.warnings = warnings;
            let names: Vec<&str> = settings.members.iter().map(|member| &*member.name).collect();
            sections
                .push(format!("A router for {}. To see a member's queues, check its own folder.", names.join(", ")));
        }
    }
    print(review, sections, "router")
}

fn print(mut review: Review, sections: Vec<String>, daemon: &str) -> Result<u8> {
    let report = [problems(&mut review)].into_iter().chain(sections).chain([verdict(&review, daemon)]);
    let report: Vec<String> = report.filter(|section| !section.is_empty()).collect();
    match writeln!(io::stdout(), "{}", report.join("\n\n")) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(u8::from(!review.errors.is_empty())),
    }
}

/// Errors come first, and each kind is in the order of the files' lines.
fn problems(review: &mut Review) -> String {
    let kinds = [
        ("error", &mut review.errors),
        ("error for NodeManagers", &mut review.node_errors),
        ("warning", &mut review.warnings),
    ];
    let mut lines = Vec::new();
    for (kind, problems) in kinds {
        problems.sort_by_key(|problem| problem.origin.clone().map(|origin| (origin.file, origin.line)));
        lines.extend(problems.iter().map(|problem| format!("{kind}: {problem}")));
    }
    lines.join("\n")
}

fn files_read(files: &[PathBuf]) -> String {
    let names: Vec<String> = files.iter().map(|file| file.display().to_string()).collect();
    match names.is_empty() {
        true => "Read no files, so every setting has its default.".to_owned(),
        false => format!("Read {}.", names.join(", ")),
    }
}

fn verdict(review: &Review, daemon: &str) -> String {
    let count = |count: usize, noun: &str| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
    let outcome = match (review.errors.is_empty(), review.node_errors.is_empty()) {
        (true, true) => "accept this",
        (true, false) => "accept this, but a NodeManager would not",
        (false, _) => "refuse this",
    };
    let errors = count(review.errors.len() + review.node_errors.len(), "error");
    let is_cut = [&review.errors, &review.node_errors, &review.warnings].iter().any(|list| list.len() >= MAX_PROBLEMS);
    let cut = if is_cut { format!(" A list stops at {MAX_PROBLEMS}, so there may be more.") } else { String::new() };
    format!("The {daemon} would {outcome}: {errors}, {}.{cut}", count(review.warnings.len(), "warning"))
}

fn bad_size(text: &str, policy: &SchedulerPolicy) -> String {
    let custom: String = policy.resource_types.all()[2..].iter().map(|kind| format!(",{}=8", kind.name)).collect();
    format!("--cluster: {text:?} is not a size such as memory=512G,vcores=128{custom}; give both, in whole numbers")
}
