//! The folder that holds a project's workspaces, and each board's folder in it.
//!
//! Neither is ever renamed, since agent CLIs find their conversations by a workspace's path, and build tools store it.
//! Small files say which folder is whose, so that the project and its boards can be renamed freely.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::{fs, io};

use kanbridge_core::model::board::BoardAddress;
use kanbridge_core::model::ids::{BoardName, digest};
use serde::{Deserialize, Serialize};

use crate::config::{BoardConfig, Config};
use crate::private;

/// In the state folder: the name of its default root.
const POINTER: &str = "workspaces";
/// In a default root: the path of its state folder.
const OWNER: &str = ".owner";
/// In any root: a random name for it.
const ID: &str = ".id";
/// In any root: the board that each folder belongs to. The number is the version of its format.
const BOARDS: &str = ".boards.1.json";

/// Outside any repository, where agent CLIs cannot pick up the roster as their instructions.
fn default_roots() -> PathBuf {
    let set = std::env::var_os("XDG_DATA_HOME").map(PathBuf::from).filter(|dir| dir.is_absolute());
    let data = set.or_else(|| Some(std::env::home_dir()?.join(".local/share"))).unwrap_or_else(std::env::temp_dir);
    data.join("kanbridge/workspaces")
}

fn pointer_in(state_dir: &Path) -> Option<String> {
    let name = fs::read_to_string(state_dir.join(POINTER)).ok()?.trim().to_owned();
    (!name.is_empty() && name.chars().all(|c| c.is_ascii_hexdigit())).then_some(name)
}

/// How version 0.1 named a root.
fn name_by_path(state_dir: &Path) -> String {
    digest(&state_dir.to_string_lossy())
}

fn owner_of(root: &Path) -> Option<PathBuf> {
    Some(OsString::from_vec(fs::read(root.join(OWNER)).ok()?).into())
}

pub fn root(config: &Config) -> PathBuf {
    if let Some(dir) = &config.workspaces.dir {
        return dir.clone();
    }
    default_roots().join(pointer_in(&config.state_dir).unwrap_or_else(|| name_by_path(&config.state_dir)))
}

/// Ties the workspaces to this state folder and these boards. A daemon does so at its start.
pub fn claim_root(config: &Config) {
    let claim = || {
        if config.workspaces.dir.is_none() {
            claim_default_root(&config.state_dir)?;
        }
        for board in &config.boards {
            if board_dir(config, &board.name).exists() {
                prepare_board_folder(config, &board.name)?;
            }
        }
        io::Result::Ok(())
    };
    // A daemon whose agents are all servers needs no workspaces. Otherwise the first run reports the cause.
    if let Err(error) = claim() {
        tracing::debug!("the folder for workspaces cannot be used: {error}");
    }
}

fn claim_default_root(state_dir: &Path) -> io::Result<()> {
    let real = state_dir.canonicalize()?;
    let roots = default_roots();
    // The state folder may be a copy, or stand where another project once was.
    let is_taken = |name: &String| {
        let other = owner_of(&roots.join(name)).filter(|owner| owner.canonicalize().is_ok_and(|owner| owner != real));
        other.is_some_and(|other| pointer_in(&other).as_ref() == Some(name))
    };
    // A state folder that was lost or restored has no pointer.
    let owned = fs::read_dir(&roots).into_iter().flatten().flatten();
    let owned = owned.filter(|root| owner_of(&root.path()).as_ref() == Some(&real));
    let owned = owned.filter_map(|root| root.file_name().into_string().ok());
    let by_path = [state_dir, &real].map(name_by_path).into_iter().filter(|name| roots.join(name).exists());
    let found = pointer_in(state_dir).into_iter().chain(owned).chain(by_path).find(|name| !is_taken(name));
    let name = found.unwrap_or_else(|| format!("{:016x}", fastrand::u64(..)));

    let root = roots.join(&name);
    private::create_dir(&root)?;
    if owner_of(&root).as_ref() != Some(&real) {
        private::save(&root.join(OWNER), real.as_os_str().as_bytes())?;
    }
    if pointer_in(state_dir).as_ref() != Some(&name) {
        private::save(&state_dir.join(POINTER), name.as_bytes())?;
    }
    Ok(())
}

/// A board as it was when its folder was last used.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct LastSeen {
    name: BoardName,
    address: BoardAddress,
}

type BoardFolders = BTreeMap<String, LastSeen>;

/// Each run asks several times, and the file grows with the boards, so it is parsed again only when it has changed.
fn board_folders(root: &Path) -> Arc<BoardFolders> {
    static LAST_READ: LazyLock<Mutex<(Vec<u8>, Arc<BoardFolders>)>> = LazyLock::new(Mutex::default);
    let bytes = fs::read(root.join(BOARDS)).unwrap_or_default();
    let (parsed_bytes, folders) = &mut *LAST_READ.lock().unwrap_or_else(PoisonError::into_inner);
    if *parsed_bytes != bytes {
        *folders = serde_json::from_slice(&bytes).unwrap_or_default();
        *parsed_bytes = bytes;
    }
    folders.clone()
}

fn board_called<'a>(config: &'a Config, name: &BoardName) -> Option<&'a BoardConfig> {
    config.boards.iter().find(|board| board.name == *name)
}

pub fn board_dir(config: &Config, name: &BoardName) -> PathBuf {
    let root = root(config);
    root.join(board_folder(&root, config, name))
}

/// The name of a board's folder, which is the name that the board had first.
pub fn board_folder(root: &Path, config: &Config, name: &BoardName) -> String {
    let Some(board) = board_called(config, name) else { return name.to_string() };
    let folders = board_folders(root);
    let is_unclaimed = |seen: &LastSeen| config.boards.iter().all(|board| board.address != seen.address);
    let by_address = folders.iter().find(|(_, seen)| seen.address == board.address);
    let by_name = || folders.iter().find(|(_, seen)| seen.name == *name && is_unclaimed(seen));
    match by_address.or_else(by_name) {
        Some((folder, _)) => folder.clone(),
        None if folders.contains_key(name.as_str()) => format!("{name}-{}", board.address),
        None => name.to_string(),
    }
}

/// Makes the board's folder, private, and records whose it is.
pub fn prepare_board_folder(config: &Config, name: &BoardName) -> io::Result<()> {
    static RECORDING: Mutex<()> = Mutex::new(());
    let _lock = RECORDING.lock();
    let root = root(config);
    let folder = board_folder(&root, config, name);
    private::create_dir(&root.join(&folder))?;
    let Some(board) = board_called(config, name) else { return Ok(()) };
    let seen = LastSeen { name: name.clone(), address: board.address.clone() };
    let mut folders = board_folders(&root);
    if folders.get(&folder) != Some(&seen) {
        Arc::make_mut(&mut folders).insert(folder, seen);
        private::save(&root.join(BOARDS), &serde_json::to_vec(&folders)?)?;
    }
    Ok(())
}

pub fn id(root: &Path) -> io::Result<String> {
    let file = root.join(ID);
    if !file.exists() {
        let draft = tempfile::NamedTempFile::new_in(root)?;
        fs::write(&draft, format!("{:016x}", fastrand::u64(..)))?;
        draft.as_file().sync_all()?;
        // If another run was quicker, its name is kept.
        let _ = draft.persist_noclobber(&file);
    }
    fs::read_to_string(file)
}
