//! What every store must do, and the traps of the local one.

use bytes::Bytes;
use jiff::Timestamp;
use tempfile::TempDir;

use super::{Error, Local, Store, export};
use crate::engine::Change;
use crate::engine::record::{BlobId, CardKey, CardRecord, Part, Past, Transition};

fn card(id: &str) -> CardKey {
    CardKey { board: "b".into(), id: id.into() }
}

fn output(transition: u32) -> BlobId {
    BlobId { transition, run: 0, part: Part::Output }
}

/// A past transition that ended at this second, with its output.
fn past(id: &str, number: u32, second: i64) -> [Change; 2] {
    let transition = serde_json::json!({
        "number": number, "route": { "column": "c" }, "column": "C", "agent": "A", "next": { "column": "d" },
        "began": Timestamp::from_second(second).unwrap(), "state": "done", "left": true, "released": false,
        "runs": [], "fields": {}, "heard": "",
    });
    let transition: Transition = serde_json::from_value(transition).unwrap();
    let past = Past { card: card(id), title: id.into(), transition };
    [Change::Past(Box::new(past)), Change::Blob(card(id), output(number), Bytes::from_static(b"\xff output"))]
}

async fn open() -> (TempDir, Local) {
    let dir = tempfile::tempdir().unwrap();
    let store = Local::open(dir.path()).await.unwrap();
    (dir, store)
}

/// sled lets go of its files a moment after it is dropped, so the next store opens a copy.
fn copy(dir: &TempDir) -> TempDir {
    let copy = tempfile::tempdir().unwrap();
    for file in ["conf", "db"] {
        std::fs::copy(dir.path().join(file), copy.path().join(file)).unwrap();
    }
    copy
}

#[tokio::test]
async fn values_of_any_size_come_back_whole_from_the_synced_file_alone() {
    let (dir, store) = open().await;
    for size in [3_000_000, 0, 4096, 2048, 2049, 1] {
        let bytes: Bytes = (0..size).map(|index| (index % 251) as u8).collect();
        store.commit(&[Change::Blob(card("c"), output(1), bytes.clone())]).await.unwrap();
        let after_a_power_cut = copy(&dir);
        let reopened = Local::open(after_a_power_cut.path()).await.unwrap();
        assert!(reopened.blob(&card("c"), output(1)).await.unwrap() == Some(bytes), "{size}");
    }
}

#[tokio::test]
async fn a_half_written_snapshot_does_not_keep_it_from_opening() {
    let (dir, store) = open().await;
    store.commit(&[Change::Hint(card("c"), true)]).await.unwrap();
    let crashed = copy(&dir);
    std::fs::write(crashed.path().join("snap.0000000000000060.generating"), "").unwrap();
    assert_eq!(Local::open(crashed.path()).await.unwrap().load().await.unwrap().hints, [card("c")].into());
}

#[tokio::test]
async fn pruning_goes_by_age_and_count_and_takes_the_blobs_along() {
    let (_dir, store) = open().await;
    store.commit(&[past("c", 1, 10), past("c", 10, 30), past("d", 1, 20), past("c", 2, 25)].concat()).await.unwrap();
    assert_eq!(store.prune(Timestamp::from_second(15).unwrap(), 10).await.unwrap(), [(card("c"), 1)]);
    assert_eq!(store.prune(Timestamp::UNIX_EPOCH, 2).await.unwrap(), [(card("d"), 1)]);
    let numbers: Vec<_> = store.history(&card("c")).await.unwrap().iter().map(|past| past.transition.number).collect();
    assert_eq!(numbers, [2, 10]);
    assert_eq!(store.blob(&card("c"), output(1)).await.unwrap(), None);
    assert!(store.blob(&card("c"), output(10)).await.unwrap().is_some());
}

#[tokio::test]
async fn forgetting_a_card_takes_all_of_it_and_nothing_of_another() {
    let (_dir, store) = open().await;
    let ids = ["c", "c2", "c\",\""];
    for id in ids {
        store.commit(&past(id, 1, 0)).await.unwrap();
        store.commit(&[Change::Card(card(id), Some(Box::new(CardRecord::default())))]).await.unwrap();
    }
    store.commit(&[Change::Card(card("c"), None)]).await.unwrap();
    for id in ids {
        let has_record = store.load().await.unwrap().cards.contains_key(&card(id));
        let has_history = !store.history(&card(id)).await.unwrap().is_empty();
        let has_blob = store.blob(&card(id), output(1)).await.unwrap().is_some();
        assert_eq!([has_record, has_history, has_blob], [id != "c"; 3], "{id}");
    }
}

#[tokio::test]
async fn an_export_carries_bytes_that_are_no_text_and_one_from_a_later_version_is_refused() {
    let ((_from, store), (_to, other)) = (open().await, open().await);
    store.commit(&past("c", 1, 0)).await.unwrap();
    let mut file = tempfile::tempfile().unwrap();
    export::export(&store, &mut file).await.unwrap();
    assert_eq!(export::import(&other, "file", std::io::BufReader::new(file)).await.unwrap(), 2);
    assert_eq!(other.blob(&card("c"), output(1)).await.unwrap().unwrap(), b"\xff output"[..]);

    let later = export::import(&other, "file", &br#"{"type":"kanbridge","format":99}"#[..]).await.unwrap_err();
    assert!(matches!(later.downcast_ref(), Some(Error::TooNew(99))));
}
