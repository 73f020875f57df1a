//! Where things go below a local folder or a log folder. The layout is Hadoop's.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use heddle_model::{AppId, ContainerId};

use crate::localize::Visibility;

pub(crate) const FILE_CACHE: &str = "filecache";
pub(crate) const USER_CACHE: &str = "usercache";
pub(crate) const APP_CACHE: &str = "appcache";
/// How many names [`user_dir`] has.
pub(crate) const USER_DIR_DEPTH: usize = 2;
/// What Hadoop's NM, too, puts in the name of a folder that it has set aside to delete.
pub(crate) const DOOMED: &str = "_DEL_";

/// Whether the name is safe as a folder, in a list with commas, and inside a path that a shell expands twice.
pub(crate) fn is_user_name(user: &str) -> bool {
    // The accounts of machines end in a dollar.
    let stem = user.strip_suffix('$').unwrap_or(user);
    let is_plain = |c: char| c.is_alphanumeric() || " ._-@+\\".contains(c);
    user.len() <= 255 && !matches!(stem, "" | "." | "..") && stem.chars().all(is_plain)
}

pub(crate) fn user_dir(user: &str) -> PathBuf {
    Path::new(USER_CACHE).join(user)
}

pub(crate) fn app_dir(user: &str, app: AppId) -> PathBuf {
    user_dir(user).join(APP_CACHE).join(app.to_string())
}

pub(crate) fn cache_dir(visibility: Visibility, user: &str, app: AppId) -> PathBuf {
    match visibility {
        Visibility::Public => PathBuf::from(FILE_CACHE),
        Visibility::Private => user_dir(user).join(FILE_CACHE),
        Visibility::Application => app_dir(user, app).join(FILE_CACHE),
    }
}

pub(crate) fn container_log_dir(container: ContainerId) -> PathBuf {
    Path::new(&container.app().to_string()).join(container.to_string())
}

pub(crate) fn below_each(roots: &[PathBuf], path: impl AsRef<Path>) -> Vec<PathBuf> {
    roots.iter().map(|root| root.join(&path)).collect()
}

pub(crate) fn with_commas(paths: &[PathBuf]) -> OsString {
    paths.iter().map(|path| path.as_os_str()).collect::<Vec<_>>().join(OsStr::new(","))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn user_names_are_those_that_stay_in_one_folder_and_one_word_list() {
        for name in ["ada", "ada.l-2_x", "ada@EXAMPLE.ORG", "host$", "żółć", "CORP\\Ada L"] {
            assert!(is_user_name(name), "{name}");
        }
        for name in ["", ".", "..", "../x", "/x", "a,b", "a\nb", "a\0", "$(id)", "a;b", "a'b", &"x".repeat(256)] {
            assert!(!is_user_name(name), "{name}");
        }
    }
}
