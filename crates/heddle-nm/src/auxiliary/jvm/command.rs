//! The JVM's command line. Java compiles the one source file as it starts, so Heddle's build needs none.

use std::ffi::OsString;
use std::fs::{self, DirBuilder};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::{env, io};

use heddle_conf::JvmSettings;
use tokio::process::Command;

use super::host::Failure;
use crate::blocking;
use crate::layout::with_commas;
use crate::node::Node;

const SOURCE: &str = include_str!("AuxiliaryHost.java");
/// Below a local folder. It is emptied at each start.
const FOLDER: &str = "auxiliary";
/// The operator's come after these, and so win.
const OPTIONS: [&str; 2] = ["-XX:+ExitOnOutOfMemoryError", "--add-opens=java.base/java.lang=ALL-UNNAMED"];

pub(super) async fn prepare(settings: &JvmSettings, node: &Node) -> Result<Command, Failure> {
    let mut class_path = settings.conf.clone().into_os_string();
    class_path.push(":");
    class_path.push(match &settings.class_path {
        Some(given) => given.into(),
        None => ask_hadoop().await.map_err(|error| Failure::ClassPath(error.to_string()))?,
    });
    // A full disk still has room for this more often than not, and the services have its files to serve.
    let roots = [node.disks.local.good(), node.settings.local_dirs.paths.clone()].concat();
    let source = blocking(move || write_source_anywhere(&roots)).await.map_err(Failure::Folder)?;

    let mut command = Command::new(settings.java.clone().unwrap_or_else(|| program("JAVA_HOME", "java")));
    command.args(OPTIONS).args(&settings.options).arg("-cp").arg(class_path).arg(&source);
    command.arg(source.with_file_name("jars")).arg(settings.recovery.clone().unwrap_or_default());
    command.arg(with_commas(&node.settings.local_dirs.paths));
    command.args(settings.services.iter().map(|(name, class)| format!("{name}={class}")));
    Ok(command)
}

/// Hadoop's script knows the layout of its own distribution, and what `hadoop-env.sh` adds.
async fn ask_hadoop() -> io::Result<OsString> {
    let mut hadoop = Command::new(program("HADOOP_HOME", "hadoop"));
    let output = hadoop.arg("classpath").stdin(Stdio::null()).kill_on_drop(true).output().await?;
    if !output.status.success() {
        let complaint = String::from_utf8_lossy(&output.stderr);
        return Err(io::Error::other(format!("{}: {:.500}", output.status, complaint.trim())));
    }
    // `hadoop-env.sh` may print lines of its own first.
    let last_line = output.stdout.trim_ascii().rsplit(|&byte| byte == b'\n').next().unwrap_or_default();
    Ok(OsString::from_vec(last_line.to_vec()))
}

/// In the `bin` of the folder that the variable names, or else on the `PATH`.
fn program(home: &str, name: &str) -> PathBuf {
    let home = env::var_os(home).filter(|home| !home.is_empty());
    home.map_or_else(|| name.into(), |home| Path::new(&home).join("bin").join(name))
}

/// Blocks. Gives the first disk's error if all fail.
fn write_source_anywhere(roots: &[PathBuf]) -> io::Result<PathBuf> {
    let mut tries = roots.iter().map(|root| write_source(root));
    let first = tries.next().ok_or(io::ErrorKind::NotFound)?;
    first.or_else(|error| tries.flatten().next().ok_or(error))
}

fn write_source(root: &Path) -> io::Result<PathBuf> {
    let folder = root.join(FOLDER);
    // If this fails for any reason but that there is none, so does making it.
    let _ = fs::remove_dir_all(&folder);
    DirBuilder::new().mode(0o700).create(&folder)?;
    let source = folder.join("AuxiliaryHost.java");
    fs::write(&source, SOURCE).map(|()| source)
}
