//! The hidden folder beside the board. It holds the board's lock, its next version and those just replaced.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::access::Access;

const LONGEST_WAIT: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_millis(2);

/// `.kanban.md.kanbridge` for `kanban.md`. `board` is where the file really is.
pub fn path(board: &Path) -> PathBuf {
    board.with_file_name(format!(".{}.kanbridge", board.file_name().unwrap_or_default().display()))
}

/// The folder, made if it is missing. Git ignores it.
pub fn prepare(board: &Path, access: &Access) -> io::Result<PathBuf> {
    let folder = path(board);
    if fs::symlink_metadata(&folder).is_ok_and(|found| !found.is_dir()) {
        fs::remove_file(&folder)?;
    }
    access.create_folder(&folder)?;
    match access.create_file(&folder.join(".gitignore")) {
        Ok(mut file) => file.write_all(b"*\n")?,
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
        Err(error) => return Err(error),
    }
    Ok(folder)
}

/// Lets a command such as `check --live` and a daemon take turns at replacing the board. The turn ends when the file is
/// dropped. A frozen process must not hold up the others, so after a while they go ahead as an editor would.
pub fn wait_for_turn(board: &Path) -> io::Result<File> {
    let folder = File::open(prepare(board, &Access::of(board)?)?)?;
    let start = Instant::now();
    while matches!(folder.try_lock(), Err(TryLockError::WouldBlock)) && start.elapsed() < LONGEST_WAIT {
        std::thread::sleep(PAUSE);
    }
    Ok(folder)
}
