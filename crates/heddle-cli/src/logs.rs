//! `heddle logs`: what an app's containers have written, during the run and after it.

mod printer;
mod relay;

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::time::Duration;

use anyhow::{Result, bail};
use heddle_model::{AppId, ContainerId, counted};
use serde_json::{Value, json};
use tokio::time::sleep;

use self::printer::Printer;
use self::relay::{File, Folder, Relay, Roll, Unavailable};
use crate::apps::App;
use crate::screen::{note, print_json, print_line};
use crate::table::table;
use crate::{Action, Rm};

const PAUSE: Duration = Duration::from_millis(500);
/// How far from a file's end `--tail` looks.
const TAIL_BYTES: i64 = 1 << 20;
/// The NM's own account of a launch, which is shown only when it is named.
const LAUNCH_FILES: [&str; 3] = ["launch_container.sh", "directory.info", "prelaunch.out"];

#[derive(clap::Args)]
pub struct Logs {
    /// An application's id, or a container's
    #[arg(value_name = "ID", value_parser = parse_target)]
    target: Target,

    /// The files to show, such as stderr [default: all but the launch script and its output]
    #[arg(value_name = "FILE")]
    files: Vec<String>,

    /// Keep printing what is written, until it ends
    #[arg(short, long)]
    follow: bool,

    /// Start with the last N lines of each file
    #[arg(short = 'n', long, value_name = "N")]
    tail: Option<usize>,

    /// Only the application masters' containers
    #[arg(long)]
    am: bool,

    /// List the files and their sizes instead
    #[arg(short, long, conflicts_with_all = ["follow", "tail"])]
    list: bool,

    /// Print the list as JSON
    #[arg(long, requires = "list")]
    json: bool,
}

#[derive(Clone, Copy)]
enum Target {
    App(AppId),
    Container(ContainerId),
}

/// One run of the command.
struct Reading<'a> {
    args: &'a Logs,
    relay: Relay,
    printer: Printer,
    containers: BTreeMap<ContainerId, Progress>,
    /// How many containers the app has had, including those that the RM no longer names.
    total: usize,
    is_first_round: bool,
    listed: Vec<(ContainerId, String, File)>,
    /// Of every file that was seen, wanted or not.
    names: BTreeSet<String>,
    /// Why some aggregated logs may be missing.
    damage: Option<String>,
}

#[derive(Default)]
struct Progress {
    is_over: bool,
    has_unlisted_files: bool,
    trouble: Option<Unavailable>,
    /// For each file, how much has been read, and the unfinished line at the end of that.
    files: BTreeMap<String, (u64, Vec<u8>)>,
}

fn parse_target(text: &str) -> Result<Target, heddle_model::BadId> {
    match text.trim() {
        text if text.starts_with("container") => text.parse().map(Target::Container),
        text => text.parse().map(Target::App),
    }
}

impl Action for Logs {
    async fn run(self, rm: &mut Rm) -> Result<()> {
        let is_one_file = matches!(self.target, Target::Container(_)) && self.files.len() == 1;
        let mut reading = Reading {
            args: &self,
            relay: Relay::new(rm),
            printer: Printer::new(!is_one_file),
            containers: BTreeMap::new(),
            total: 0,
            is_first_round: true,
            listed: Vec::new(),
            names: BTreeSet::new(),
            damage: None,
        };
        while !reading.round(rm).await? && self.follow {
            reading.is_first_round = false;
            sleep(PAUSE).await;
        }
        reading.printer.finish()?;
        reading.print_list()?;
        reading.account()
    }
}

impl Reading<'_> {
    /// Prints what is new, and says whether nothing more will come.
    async fn round(&mut self, rm: &mut Rm) -> Result<bool> {
        // The app's state is read first, or a container could start and end between the two questions.
        let (is_over, members) = match self.args.target {
            Target::Container(id) => (true, vec![(id, false)]),
            Target::App(id) => match App::fetch(rm, id).await {
                Ok(app) => (app.is_over(), self.members(self.relay.containers(id).await?)?),
                Err(error) => (true, self.members(self.relay.containers_of_forgotten(id, error).await?)?),
            },
        };
        for (id, may_come_back) in members {
            let mut progress = self.containers.remove(&id).unwrap_or_default();
            if !progress.is_over {
                let outcome = self.read(id, &mut progress).await;
                progress.trouble = outcome.err().map(anyhow::Error::downcast).transpose()?;
                progress.is_over |= progress.trouble.is_some() && !may_come_back;
            }
            self.containers.insert(id, progress);
        }
        Ok(is_over && self.containers.values().all(|progress| progress.is_over))
    }

    /// Each with whether it runs. Those that were being read stay, even if the RM has since forgotten them.
    fn members(&mut self, roll: Roll) -> Result<Vec<(ContainerId, bool)>> {
        self.damage = roll.trouble;
        self.total = if self.args.am { 0 } else { roll.containers.len() + roll.left_out };
        let unfinished = self.containers.iter().filter(|(_, progress)| !progress.is_over);
        let mut members: BTreeMap<ContainerId, bool> = unfinished.map(|(&id, _)| (id, false)).collect();
        for member in roll.containers.iter().filter(|member| member.am || !self.args.am) {
            members.insert(member.container.parse()?, member.running);
        }
        Ok(members.into_iter().collect())
    }

    async fn read(&mut self, id: ContainerId, progress: &mut Progress) -> Result<()> {
        let Folder { node, running, files, truncated, trouble } = self.relay.folder(id).await?;
        self.damage = self.damage.take().or(trouble);
        self.names.extend(files.iter().map(|file| file.name.clone()));
        for file in files.into_iter().filter(|file| self.args.wants(&file.name)) {
            if self.args.list {
                self.listed.push((id, node.clone(), file));
                continue;
            }
            let title = format!("{id}/{} on {node}", file.name);
            let (position, held) = progress.files.entry(file.name.clone()).or_default();
            // Its writer has emptied it, and begun again.
            *position = if file.size < *position { 0 } else { *position };
            let is_quiet = *position == file.size;
            if let Some(lines) = self.args.tail.filter(|_| self.is_first_round && !is_quiet) {
                let piece = self.relay.piece(id, &file.name, -TAIL_BYTES).await?;
                *position = piece.start.saturating_add(piece.bytes.len() as u64);
                *held = last_lines(&piece.bytes, lines).to_vec();
                if piece.start > 0 && held.len() == piece.bytes.len() {
                    note(&format!("--tail looks only at the last MiB of {id}/{}", file.name));
                }
                self.printer.whole_lines(&title, held)?;
            }
            // Only up to the size that was listed, so that one busy file cannot keep the others waiting.
            while *position < file.size {
                let piece = self.relay.piece(id, &file.name, position.cast_signed()).await?;
                if piece.bytes.is_empty() {
                    break;
                }
                *position += piece.bytes.len() as u64;
                held.extend(piece.bytes);
                self.printer.whole_lines(&title, held)?;
            }
            if is_quiet || !running || !self.args.follow {
                self.printer.all(&title, &mem::take(held))?;
            }
        }
        (progress.is_over, progress.has_unlisted_files) = (!running, truncated);
        Ok(())
    }

    fn print_list(&self) -> Result<()> {
        let files = self.listed.iter().map(|(id, node, file)| (id.to_string(), node, &file.name, file.size));
        if self.args.json {
            let entry = |(id, node, name, size)| json!({"container": id, "node": node, "file": name, "bytes": size});
            print_json(&files.map(entry).collect::<Value>())
        } else if self.listed.is_empty() {
            Ok(())
        } else {
            let rows = files.map(|(id, node, name, size)| [id, node.clone(), size.to_string(), name.clone()]);
            print_line(&table(["CONTAINER", "NODE", "BYTES", "FILE"], rows))
        }
    }

    /// Says what is missing. It fails if a node could not be read, or if there was nothing to show.
    fn account(&self) -> Result<()> {
        let count = |test: fn(&Progress) -> bool| self.containers.values().filter(|progress| test(progress)).count();
        let gaps = [
            (
                count(|progress| !progress.is_over && progress.trouble.is_none()),
                "still running; --follow waits for the rest",
            ),
            (
                self.total.saturating_sub(self.containers.len()),
                "that the ResourceManager does not list, as it keeps only so many",
            ),
            (count(|progress| progress.has_unlisted_files), "with more files than a node lists"),
        ];
        for (count, why) in gaps.into_iter().filter(|&(count, _)| count > 0) {
            note(&format!("the logs are incomplete: {} {why}", counted(count, "container")));
        }
        let troubles: Vec<&Unavailable> = self.containers.values().filter_map(|each| each.trouble.as_ref()).collect();
        if let Some(worst) = troubles.iter().min_by_key(|trouble| trouble.is_absent) {
            let line =
                format!("the logs are incomplete: {} could not be read. {worst}", counted(troubles.len(), "container"));
            if !worst.is_absent || troubles.len() == self.containers.len() {
                bail!(line);
            }
            note(&line);
        }
        if let Some(damage) = &self.damage {
            let line = format!("the logs may be incomplete. {damage}");
            if self.names.is_empty() {
                bail!(line);
            }
            note(&line);
        }
        if let (Target::App(id), true) = (self.args.target, self.containers.is_empty()) {
            let what = if self.args.am { "AM container" } else { "container" };
            bail!("{id} has had no {what}, and so has no logs; `heddle explain {id}` says how it stands");
        }
        match self.args.files.iter().find(|&name| !self.names.contains(name) && !self.names.is_empty()) {
            Some(name) => bail!("there is no log called {name:?}; `heddle logs --list` shows what there is"),
            None => Ok(()),
        }
    }
}

impl Logs {
    fn wants(&self, name: &str) -> bool {
        match self.files.is_empty() {
            true => self.list || !LAUNCH_FILES.contains(&name),
            false => self.files.iter().any(|wanted| wanted == name),
        }
    }
}

fn last_lines(bytes: &[u8], count: usize) -> &[u8] {
    let length: usize = bytes.split_inclusive(|&byte| byte == b'\n').rev().take(count).map(<[u8]>::len).sum();
    &bytes[bytes.len() - length..]
}
