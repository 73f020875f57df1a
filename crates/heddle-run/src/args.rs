//! The command line.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::{env, slice};

use clap::builder::{OsStringValueParser, TypedValueParser};
use clap::value_parser;
use heddle_model::{AppDelays, BadDelay, ReservationId, Resource};

use crate::places::ANYWHERE;

#[derive(Clone, Debug, clap::Args)]
pub struct Args {
    /// How many tasks to run. Each is told its place in HEDDLE_TASK_INDEX (from 0) and HEDDLE_TASK_COUNT
    #[arg(short = 'n', long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = value_parser!(u32).range(1..=1_000_000))]
    pub(crate) tasks: u32,

    /// Memory for each task, such as 512M or 2G
    #[arg(short, long = "memory", value_name = "SIZE", default_value = "512M", value_parser = parse_memory)]
    pub(crate) memory_mib: i64,

    /// Cores for each task
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(i32).range(1..))]
    pub(crate) vcores: i32,

    /// The queue to run in [default: default, or the reservation's]
    #[arg(short, long)]
    pub queue: Option<String>,

    /// A reservation to run in, as `heddle reserve` names it
    #[arg(short, long, value_name = "ID", value_parser = |text: &str| text.trim().parse::<ReservationId>())]
    pub reservation: Option<ReservationId>,

    /// The application's name [default: the command's]
    #[arg(long)]
    pub(crate) name: Option<String>,

    /// A host, or a /rack, to run on if it has room soon. Repeat it, or list several with commas
    #[arg(long = "prefer", value_name = "HOST|/RACK", value_delimiter = ',', value_parser = parse_place)]
    pub(crate) preferred: Vec<String>,

    /// Like --prefer, but the tasks run nowhere else, however long they must wait
    #[arg(long = "require", value_name = "HOST|/RACK", value_delimiter = ',', value_parser = parse_place)]
    #[arg(conflicts_with = "preferred")]
    pub(crate) required: Vec<String>,

    /// Run on the nodes that have this label [default: the queue's]
    #[arg(long)]
    pub(crate) label: Option<String>,

    /// An application tag. With heddle.delay=2s/10s, each task of --prefer in turn settles for the same rack after 2 s, and anywhere after 10 s
    #[arg(short, long = "tag", value_name = "TAG", value_delimiter = ',', value_parser = parse_tag)]
    pub(crate) tags: Vec<String>,

    /// A file or folder to put in each task's work directory. Every node must be able to read it at the same path
    #[arg(short, long = "file", value_name = "PATH[#NAME]")]
    pub(crate) files: Vec<String>,

    /// Like --file, for a zip, jar, tar, tar.gz or tgz to unpack into a folder
    #[arg(short, long = "archive", value_name = "PATH[#NAME]")]
    pub(crate) archives: Vec<String>,

    /// An environment variable for the tasks. Without a value, it has the one that it has here
    #[arg(short, long = "env", value_name = "NAME[=VALUE]")]
    #[arg(value_parser = OsStringValueParser::new().try_map(parse_variable))]
    pub(crate) environment: Vec<OsString>,

    /// The program and its arguments. No shell reads them
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    pub(crate) command: Vec<OsString>,
}

impl Args {
    /// Heddle's RM takes a reservation's id as the name of a queue.
    pub(crate) fn queue(&self) -> String {
        self.queue.clone().or(self.reservation.map(|id| id.to_string())).unwrap_or_else(|| "default".to_owned())
    }
}

/// A bare number is in MiB, as everywhere in YARN.
pub fn parse_memory(text: &str) -> Result<i64, &'static str> {
    const FORM: &str = "give a size such as 512M, 1.5G or 2G";
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let scale: f64 = match unit.trim().to_ascii_lowercase().as_str() {
        "" | "m" | "mb" | "mi" | "mib" => 1.0,
        "g" | "gb" | "gi" | "gib" => 1024.0,
        "t" | "tb" | "ti" | "tib" => 1024.0 * 1024.0,
        _ => return Err(FORM),
    };
    match (number.trim().parse::<f64>().map_err(|_| FORM)? * scale).ceil() as i64 {
        ..=0 => Err("the size must be above zero"),
        mib @ 1..=Resource::MAX_AMOUNT => Ok(mib),
        _ => Err("no node has that much"),
    }
}

fn parse_place(text: &str) -> Result<String, &'static str> {
    match text.trim().trim_end_matches('/') {
        "" | ANYWHERE => Err("name a host, or a rack such as /rack1"),
        place if place.matches(':').count() == 1 && !place.starts_with('/') => Err("name the host without a port"),
        place => Ok(place.to_owned()),
    }
}

/// Hadoop's RM would take a malformed delay for an ordinary tag.
fn parse_tag(text: &str) -> Result<String, BadDelay> {
    let tag = text.trim().to_lowercase();
    AppDelays::from_tags(slice::from_ref(&tag)).map(|_| tag)
}

/// Gives `NAME=VALUE`.
fn parse_variable(mut text: OsString) -> Result<OsString, &'static str> {
    match text.as_bytes().iter().position(|&byte| byte == b'=') {
        Some(0) => Err("the variable has no name"),
        Some(_) => Ok(text),
        None => {
            let value = env::var_os(&text).ok_or("the variable is not set here, so give it a value")?;
            text.extend([OsStr::new("="), &value]);
            Ok(text)
        }
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Command {
        #[command(flatten)]
        args: Args,
    }

    pub(crate) fn parse(words: &[impl AsRef<OsStr>]) -> Result<Args, clap::Error> {
        let words = [OsStr::new("run")].into_iter().chain(words.iter().map(AsRef::as_ref));
        Command::try_parse_from(words).map(|command| command.args)
    }

    #[test]
    fn sizes_are_read_in_mib() {
        for (text, mib) in [("512M", 512), ("2G", 2048), ("1.5g", 1536), ("300", 300), ("1 GiB", 1024), ("0.1m", 1)] {
            assert_eq!(parse_memory(text), Ok(mib), "{text}");
        }
        for text in ["", "G", "0", "-1G", "2X", "1e3", "inf", "NaN", "99999999999T"] {
            assert!(parse_memory(text).is_err(), "{text}");
        }
    }

    #[test]
    fn options_end_where_the_command_begins() {
        for words in [&["-n", "4", "--", "echo", "-n", "--"][..], &["-n", "4", "echo", "-n", "--"]] {
            let args = parse(words).unwrap();
            assert_eq!((args.tasks, args.command), (4, ["echo", "-n", "--"].map(OsString::from).to_vec()));
        }
        assert!(parse(&["-n", "4"]).is_err());
        assert!(parse(&["-n", "0", "true"]).is_err());
    }

    #[test]
    fn places_and_tags_are_checked() {
        let args = parse(&["--prefer", "a, /r1/", "--prefer", "b", "-t", "ETL,heddle.delay=1s/never", "true"]).unwrap();
        assert_eq!(args.preferred, ["a", "/r1", "b"]);
        assert_eq!(args.tags, ["etl", "heddle.delay=1s/never"]);
        for bad in ["--require=*", "--require=a,", "--prefer=a:8041", "--tag=heddle.delay=5"] {
            assert!(parse(&[bad, "true"]).is_err(), "{bad}");
        }
        assert!(parse(&["--prefer=a", "--require=b", "true"]).is_err());
    }

    #[test]
    fn a_variable_without_a_value_takes_the_one_here() {
        let args = parse(&["-e", "A=b=c", "-e", "PATH", "true"]).unwrap();
        assert_eq!(args.environment, ["A=b=c", format!("PATH={}", env::var("PATH").unwrap()).as_str()]);
        assert!(parse(&["-e", "HEDDLE_SURELY_UNSET", "true"]).is_err());
        assert!(parse(&["-e", "=x", "true"]).is_err());
    }
}
