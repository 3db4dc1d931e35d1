//! What every store must do, and what can go wrong with each.

use bytes::Bytes;
use jiff::Timestamp;
use kanbridge_core::engine::{
    BlobId, CardRecord, Controls, ExecutorPause, Part, PastTransition, Snapshot, StoreChange, Transition,
};
use kanbridge_core::model::ids::CardKey;
use kanbridge_core::model::spending::{Account, Spent, hour_of};
use kanbridge_fakes::postgres::Database;
use tempfile::TempDir;

use super::{Error, FORMAT, Local, Memory, Postgres, Store, compaction, export};

fn card(id: &str) -> CardKey {
    CardKey { board: "b".into(), id: id.into() }
}

fn output(transition: u32) -> BlobId {
    BlobId { transition, run: 0, part: Part::Output }
}

/// A past transition that ended at this second, with its output.
fn past(id: &str, number: u32, second: i64) -> [StoreChange; 2] {
    let transition = serde_json::json!({
        "number": number, "route": { "column": "c" }, "column": "C", "agent": "A", "next": { "column": "d" },
        "began": Timestamp::from_second(second).unwrap(), "state": "done", "left": true, "released": false,
        "runs": [], "fields": {}, "heard": "",
    });
    let transition: Transition = serde_json::from_value(transition).unwrap();
    let past = PastTransition { card: card(id), title: id.into(), transition };
    [StoreChange::Past(Box::new(past)), StoreChange::Blob(card(id), output(number), Bytes::from_static(b"\xff output"))]
}

async fn open() -> (TempDir, Local) {
    let dir = tempfile::tempdir().unwrap();
    let store = Local::open(dir.path()).await.unwrap();
    (dir, store)
}

/// sled lets go of its files a moment after it is dropped, so the next store opens a copy.
fn copy(dir: &TempDir) -> TempDir {
    let copy = tempfile::tempdir().unwrap();
    std::fs::create_dir(copy.path().join("store")).unwrap();
    std::fs::create_dir(copy.path().join("store/large")).unwrap();
    for file in ["store/conf", "store/db", "commits"].map(String::from).into_iter().chain(large_files(dir)) {
        std::fs::copy(dir.path().join(&file), copy.path().join(&file)).unwrap();
    }
    copy
}

fn large_files(dir: &TempDir) -> Vec<String> {
    let files = std::fs::read_dir(dir.path().join("store/large")).unwrap();
    files.map(|file| format!("store/large/{}", file.unwrap().file_name().display())).collect()
}

#[tokio::test]
async fn a_large_value_has_a_file_for_exactly_as_long_as_it_is_stored() {
    let (dir, store) = open().await;
    let large = |id, byte| StoreChange::Blob(card(id), output(1), vec![byte; 3 << 20].into());
    store.commit(&[large("a", 1), large("b", 2)]).await.unwrap();
    store.commit(&[large("a", 3), StoreChange::Card(card("b"), None)]).await.unwrap();
    let [kept] = &large_files(&dir)[..] else { panic!("{:?}", large_files(&dir)) };

    // A crash before a commit leaves its file.
    std::fs::write(dir.path().join("store/large/99-1"), "left").unwrap();
    let after_a_crash = copy(&dir);
    let reopened = Local::open(after_a_crash.path()).await.unwrap();
    assert_eq!(large_files(&after_a_crash), std::slice::from_ref(kept));
    assert!(reopened.blob(&card("a"), output(1)).await.unwrap().unwrap() == vec![3; 3 << 20]);

    std::fs::remove_file(after_a_crash.path().join(kept)).unwrap();
    assert!(matches!(reopened.blob(&card("a"), output(1)).await, Err(Error::Damaged(_))));
}

#[tokio::test]
async fn values_of_any_size_come_back_whole_from_the_synced_files_alone() {
    let (dir, store) = open().await;
    for size in [3_000_000, 0, 4096, 2048, 2049, 1] {
        let bytes: Bytes = (0..size).map(|index| (index % 251) as u8).collect();
        store.commit(&[StoreChange::Blob(card("c"), output(1), bytes.clone())]).await.unwrap();
        let after_a_power_cut = copy(&dir);
        let reopened = Local::open(after_a_power_cut.path()).await.unwrap();
        assert!(reopened.blob(&card("c"), output(1)).await.unwrap() == Some(bytes), "{size}");
    }
}

#[tokio::test]
async fn a_half_written_snapshot_does_not_keep_it_from_opening() {
    let (dir, store) = open().await;
    store.commit(&[StoreChange::Hint(card("c"), true)]).await.unwrap();
    let crashed = copy(&dir);
    std::fs::write(crashed.path().join("store/snap.0000000000000060.generating"), "").unwrap();
    assert_eq!(Local::open(crashed.path()).await.unwrap().load().await.unwrap().hints, [card("c")].into());
}

fn file_size(dir: &TempDir) -> u64 {
    dir.path().join("store/db").metadata().unwrap().len()
}

async fn contents(store: &Local) -> String {
    let (sender, changes) = std::sync::mpsc::channel();
    store
        .dump(Box::new(move |change| sender.send(format!("{change:?}\n")).map_err(std::io::Error::other)))
        .await
        .unwrap();
    changes.into_iter().collect()
}

/// Stores cards with outputs, and forgets all but their result numbers.
async fn pass_cards_through(store: &Local, hundreds: std::ops::Range<u32>) {
    for hundred in hundreds {
        let cards = || (0..100).map(|number| card(&format!("{hundred:03}{number:02}")));
        let outputs = cards().map(|card| StoreChange::Blob(card, output(1), vec![7; 4000].into()));
        store.commit(&outputs.collect::<Vec<_>>()).await.unwrap();
        let forgotten = cards().flat_map(|card| [StoreChange::Pruned(card.clone(), 1), StoreChange::Card(card, None)]);
        store.commit(&forgotten.collect::<Vec<_>>()).await.unwrap();
    }
}

/// A store that has been restarted once, and whose file is mostly taken up by what was removed.
async fn wasteful() -> (TempDir, Local) {
    let (first, store) = open().await;
    store.commit(&past("kept", 1, 0)).await.unwrap();
    store.commit(&[StoreChange::Blob(card("large"), output(1), vec![3; 70_000].into())]).await.unwrap();
    pass_cards_through(&store, 0..20).await;
    let dir = copy(&first);
    let store = Local::open(dir.path()).await.unwrap();
    pass_cards_through(&store, 20..150).await;
    assert!(file_size(&dir) > compaction::SMALLEST, "{}", file_size(&dir));
    (dir, store)
}

#[tokio::test]
async fn compacting_gives_room_back_and_loses_nothing_wherever_it_is_cut_short() {
    let (dir, store) = wasteful().await;
    let before = contents(&store).await;

    // This is what a crash leaves after the snapshots have gone, and before the new file is in place.
    let crashed = copy(&dir);
    std::fs::create_dir(crashed.path().join("store/compacting")).unwrap();
    std::fs::write(crashed.path().join("store/compacting/db"), "half").unwrap();
    let restarted = Local::open(crashed.path()).await.unwrap();
    assert!(!crashed.path().join("store/compacting").exists());

    for (dir, store) in [(dir, store), (crashed, restarted)] {
        store.compact().await.unwrap();
        assert!(file_size(&dir) < compaction::SMALLEST / 2, "{}", file_size(&dir));
        assert!(!dir.path().join("store/compacting").exists());
        assert!(contents(&store).await == before);

        store.commit(&[StoreChange::Hint(card("later"), true)]).await.unwrap();
        let after_a_power_cut = copy(&dir);
        assert!(contents(&Local::open(after_a_power_cut.path()).await.unwrap()).await == contents(&store).await);
    }
}

#[tokio::test]
async fn a_file_that_was_in_use_is_compacted_once_its_records_have_gone() {
    let (dir, store) = open().await;
    let cards: Vec<_> = (0..400).map(|number| card(&format!("{number:03}"))).collect();
    for card in &cards {
        store.commit(&[StoreChange::Blob(card.clone(), output(1), vec![7; 30_000].into())]).await.unwrap();
    }
    store.compact().await.unwrap();
    assert!(file_size(&dir) > compaction::SMALLEST, "{}", file_size(&dir));

    store.commit(&cards.into_iter().map(|card| StoreChange::Card(card, None)).collect::<Vec<_>>()).await.unwrap();
    store.compact().await.unwrap();
    assert!(file_size(&dir) < 2 << 20, "{}", file_size(&dir));
}

/// A closed store with 30 hints, each from a commit of its own.
async fn with_30_commits() -> TempDir {
    let (dir, store) = open().await;
    for number in 0..30 {
        store.commit(&[StoreChange::Hint(card(&number.to_string()), true)]).await.unwrap();
    }
    copy(&dir)
}

async fn count_hints(dir: &TempDir) -> Result<usize, Error> {
    Ok(Local::open(dir.path()).await?.load().await?.hints.len())
}

#[tokio::test]
async fn a_damaged_byte_anywhere_loses_nothing_or_is_refused_each_time() {
    let dir = with_30_commits().await;
    let whole = std::fs::read(dir.path().join("store/db")).unwrap();
    let used = whole.iter().rposition(|byte| *byte != 0).unwrap();
    let mut refused = 0;
    for position in (0..used).step_by(used / 40) {
        let (damaged, mut bytes) = (copy(&dir), whole.clone());
        bytes[position] ^= 0xff;
        std::fs::write(damaged.path().join("store/db"), bytes).unwrap();
        for _ in 0..2 {
            match count_hints(&damaged).await {
                Ok(hints) => assert_eq!(hints, 30, "at {position}"),
                Err(Error::Damaged(_)) => refused += 1,
                Err(other) => panic!("at {position}: {other}"),
            }
        }
    }
    assert!(refused > 0);
}

#[tokio::test]
async fn a_counter_that_a_power_cut_left_behind_raises_no_alarm() {
    let dir = with_30_commits().await;
    for left in ["", "\0\0\0\0", "00000000000000000007\n"] {
        let cut = copy(&dir);
        std::fs::write(cut.path().join("commits"), left).unwrap();
        assert_eq!(count_hints(&cut).await.unwrap(), 30, "{left:?}");
    }
}

#[tokio::test]
async fn a_store_that_was_deleted_takes_no_commit_and_is_not_made_anew() {
    let (dir, store) = open().await;
    std::fs::remove_dir_all(dir.path().join("store")).unwrap();
    for _ in 0..2 {
        assert!(matches!(store.commit(&[StoreChange::Hint(card("c"), true)]).await, Err(Error::Gone)));
    }
}

#[tokio::test]
async fn a_store_of_format_1_is_marked_with_the_current_format_when_it_opens() {
    let dir = tempfile::tempdir().unwrap();
    std::fs::create_dir(dir.path().join("store")).unwrap();
    let fixture = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats/1/state");
    for file in ["store/conf", "store/db"] {
        std::fs::copy(fixture.join(file), dir.path().join(file)).unwrap();
    }
    assert_eq!(Local::open(dir.path()).await.unwrap().load().await.unwrap().cards.len(), 5);
    // This is the record that every release checks first.
    let marked = copy(&dir);
    let format = sled::open(marked.path().join("store")).unwrap().get(b"V[]\0\0\0\0").unwrap().unwrap();
    assert_eq!(format, FORMAT.to_string().as_bytes());
}

#[tokio::test]
#[ignore = "needs PostgreSQL: .ci/peers/postgres.sh"]
async fn a_database_of_format_1_is_marked_only_once_its_replicas_have_stopped() {
    let (server, store) = open_postgres().await;
    let format = || server.sql("SELECT format FROM kanbridge.version");
    server.sql("UPDATE kanbridge.version SET format = 1");
    let older = store.join("older".into(), Some("older")).await.unwrap();
    assert!(matches!(Postgres::open(&server.url().into()).await, Err(Error::OlderReplicas)));
    assert_eq!(format(), "1");
    store.remove(&older.id).await.unwrap();
    Postgres::open(&server.url().into()).await.unwrap();
    assert_eq!(format(), FORMAT.to_string());
}

async fn open_postgres() -> (Database, Postgres) {
    let server = Database::start();
    let store = Postgres::open(&server.url().into()).await.unwrap();
    (server, store)
}

macro_rules! on_every_store {
    ($($case:ident,)*) => {
        mod on_sled {$(
            #[tokio::test]
            async fn $case() {
                super::$case(&super::open().await.1).await;
            }
        )*}

        mod in_memory {$(
            #[tokio::test]
            async fn $case() {
                super::$case(&super::Memory::default()).await;
            }
        )*}

        mod on_postgres {$(
            #[tokio::test]
            #[ignore = "needs PostgreSQL: .ci/peers/postgres.sh"]
            async fn $case() {
                super::$case(&super::open_postgres().await.1).await;
            }
        )*}
    };
}

on_every_store! {
    what_is_loaded_is_the_last_change_to_each_record,
    blobs_of_any_size_come_back_whole,
    pruning_goes_by_age_and_count_and_takes_the_blobs_along,
    forgetting_a_card_takes_all_of_it_and_nothing_of_another,
    boards_that_swap_names_take_all_their_records_along,
    an_export_carries_bytes_that_are_no_text_and_one_from_a_later_version_is_refused,
}

fn spending(board: &str, spent: Option<Spent>) -> StoreChange {
    StoreChange::Spending(Account { hour: hour_of(Timestamp::now()), board: board.into(), agent: "A".into() }, spent)
}

fn pausing(executor: &str) -> Controls {
    let pause = ExecutorPause {
        until: Timestamp::MAX,
        length: None,
        since: None,
        count: 1,
        reason: "a\0b".into(),
        needs_person: false,
    };
    Controls { executors: [(executor.into(), pause)].into(), ..Controls::default() }
}

async fn what_is_loaded_is_the_last_change_to_each_record(store: &dyn Store) {
    let (mut random, mut expected) = (fastrand::Rng::with_seed(1), Snapshot::default());
    let long: String = std::iter::repeat_with(|| random.alphanumeric()).take(9000).collect();
    let huge = Spent {
        runs: 1,
        input_tokens: Some(u64::MAX),
        output_tokens: None,
        cost_usd: Some(f64::MAX),
        ..Spent::default()
    };
    for round in 0..40 {
        let change = |_| {
            let (id, present) = (random.choice(["c", "潮\0'\\", "", &long]).unwrap(), random.bool());
            let record = {
                let mut record = CardRecord::default();
                record.summary.title = format!("{id} {}", random.u8(..));
                record
            };
            match random.u8(..5) {
                0 => StoreChange::Card(card(id), present.then(|| Box::new(record))),
                1 => StoreChange::Hint(card(id), present),
                2 => spending(["b", "潮"][round % 2], present.then_some(huge)),
                3 => StoreChange::Controls(Controls { paused: present, ..pausing(["x", "y"][round % 2]) }),
                _ => StoreChange::Board("b".into(), Default::default()),
            }
        };
        let changes: Vec<_> = (0..6).map(change).collect();
        store.commit(&changes).await.unwrap();
        changes.into_iter().for_each(|change| expected.apply(change));
        assert!(store.load().await.unwrap() == expected, "round {round}");
    }
}

async fn blobs_of_any_size_come_back_whole(store: &dyn Store) {
    for size in [3_000_000, 0, 4096, 1] {
        let bytes: Bytes = (0..size).map(|index| (index % 251) as u8).collect();
        store.commit(&[StoreChange::Blob(card("c"), output(1), bytes.clone())]).await.unwrap();
        for _ in 0..2 {
            assert!(store.blob(&card("c"), output(1)).await.unwrap().as_ref() == Some(&bytes), "{size}");
        }
    }
}

async fn pruning_goes_by_age_and_count_and_takes_the_blobs_along(store: &dyn Store) {
    store.commit(&[past("c", 1, 10), past("c", 10, 30), past("d", 1, 20), past("c", 2, 25)].concat()).await.unwrap();
    assert_eq!(store.prune(Timestamp::from_second(15).unwrap(), 10).await.unwrap(), [(card("c"), 1)]);
    assert_eq!(store.prune(Timestamp::UNIX_EPOCH, 2).await.unwrap(), [(card("d"), 1)]);
    let numbers: Vec<_> =
        store.history(&card("c")).await.unwrap().iter().map(|past| past.transition.number()).collect();
    assert_eq!(numbers, [2, 10]);
    assert_eq!(store.blob(&card("c"), output(1)).await.unwrap(), None);
    assert!(store.blob(&card("c"), output(10)).await.unwrap().is_some());
}

async fn forgetting_a_card_takes_all_of_it_and_nothing_of_another(store: &dyn Store) {
    let ids = ["c", "c2", "c\",\""];
    for id in ids {
        store.commit(&past(id, 1, 0)).await.unwrap();
        store.commit(&[StoreChange::Card(card(id), Some(Box::new(CardRecord::default())))]).await.unwrap();
    }
    store.commit(&[&past("c", 2, 0)[..], &[StoreChange::Card(card("c"), None)]].concat()).await.unwrap();
    for id in ids {
        let has_record = store.load().await.unwrap().cards.contains_key(&card(id));
        let has_history = !store.history(&card(id)).await.unwrap().is_empty();
        let has_blob = store.blob(&card(id), output(1)).await.unwrap().is_some();
        assert_eq!([has_record, has_history, has_blob], [id != "c"; 3], "{id}");
    }
}

async fn boards_that_swap_names_take_all_their_records_along(store: &dyn Store) {
    let on = |board: &str| CardKey { board: board.into(), id: "c".into() };
    let records = |board: &str, title: &str| {
        let mut record = CardRecord::default();
        record.summary.title = title.into();
        [StoreChange::Card(on(board), Some(Box::new(record))), StoreChange::Pruned(on(board), title.len() as u32)]
    };
    let before = [records("a", "first"), records("b", "second"), records("c", "other"), past("c", 1, 0)];
    store.commit(&before.concat()).await.unwrap();
    assert!(store.rename_boards(&[("a".into(), "b".into()), ("b".into(), "a".into())].into()).await.unwrap());

    let mut expected = Snapshot::default();
    for change in [records("b", "first"), records("a", "second"), records("c", "other")].concat() {
        expected.apply(change);
    }
    assert_eq!(store.load().await.unwrap(), expected);
    assert_eq!(store.history(&on("a")).await.unwrap()[0].card, on("a"));
    assert!(store.blob(&on("a"), output(1)).await.unwrap().is_some());
    assert!(store.history(&on("b")).await.unwrap().is_empty());
}

async fn an_export_carries_bytes_that_are_no_text_and_one_from_a_later_version_is_refused(store: &dyn Store) {
    let (_dir, other) = open().await;
    let commit = async |changes: &[StoreChange]| other.commit(changes).await;
    store.commit(&past("c", 1, 0)).await.unwrap();
    let mut file = tempfile::tempfile().unwrap();
    export::export(store, &mut file).await.unwrap();
    assert_eq!(export::import(commit, "file", std::io::BufReader::new(file)).await.unwrap(), 2);
    assert_eq!(other.blob(&card("c"), output(1)).await.unwrap().unwrap(), b"\xff output"[..]);

    let later = export::import(commit, "file", &br#"{"type":"kanbridge","format":99}"#[..]).await.unwrap_err();
    assert!(matches!(later.downcast_ref(), Some(Error::TooNew(99))));
}

#[tokio::test]
#[ignore = "needs PostgreSQL: .ci/peers/postgres.sh"]
async fn a_commit_needs_the_lease_of_every_board_that_it_changes() {
    let ((_server, store), boards) = (open_postgres().await, ["b".into()]);
    let mut first = store.join("first".into(), None).await.unwrap();
    let mut second = store.join("second".into(), None).await.unwrap();
    assert_eq!((first.take(&boards).await.unwrap().len(), second.take(&boards).await.unwrap().len()), (1, 0));
    let (own, mixed) =
        ([StoreChange::Hint(card("c"), true)], [StoreChange::Hint(card("d"), true), spending("other", None)]);
    first.commit(&own, &boards, &[]).await.unwrap();
    assert!(matches!(first.commit(&mixed, &boards, &[]).await, Err(Error::NotTheOwner)));
    assert!(matches!(second.commit(&own, &boards, &[]).await, Err(Error::NotTheOwner)));
    assert!(matches!(store.commit(&own).await, Err(Error::NotTheOwner)));

    store.remove(&first.id).await.unwrap();
    assert!(first.take(&boards).await.unwrap().is_empty());
    assert!(matches!(
        first.commit(&[StoreChange::Hint(card("c"), false)], &boards, &[]).await,
        Err(Error::NotTheOwner)
    ));
    assert_eq!(store.load().await.unwrap().hints, [card("c")].into());
}

#[tokio::test]
#[ignore = "needs PostgreSQL: .ci/peers/postgres.sh"]
async fn a_commit_shows_what_the_others_have_spent_and_undoes_none_of_their_controls() {
    let (_server, store) = open_postgres().await;
    let mut last = None;
    for (board, controls) in [("a", Controls { paused: true, ..Controls::default() }), ("b", pausing("x"))] {
        let mut session = store.join(board.into(), None).await.unwrap();
        let own = session.take(&[board.into()]).await.unwrap();
        let changes = [StoreChange::Controls(controls), spending(board, Some(Spent::runs(2)))];
        last = session.commit(&changes, &own, &[]).await.unwrap();
    }
    let shared = last.unwrap();
    assert_eq!((shared.controls, shared.elsewhere), (Controls { paused: true, ..pausing("x") }, Spent::runs(2)));
}

#[tokio::test]
#[ignore = "needs PostgreSQL: .ci/peers/postgres.sh"]
async fn a_hint_that_is_given_again_outlasts_the_commit_of_the_first() {
    let ((_server, store), boards) = (open_postgres().await, ["b".into()]);
    let mut session = store.join("owner".into(), None).await.unwrap();
    store.store_hints(&boards[0], vec!["c".into(), "d".into(), "d".into()]).await.unwrap();
    let taken: Vec<_> = store.hints(&boards).await.unwrap().iter().map(|hint| hint.number).collect();
    store.store_hints(&boards[0], vec!["c".into()]).await.unwrap();
    store.store_hints(&boards[0], Vec::new()).await.unwrap();
    session.commit(&[], &boards, &taken).await.unwrap();
    let left: Vec<_> = store.hints(&boards).await.unwrap().into_iter().map(|hint| hint.card).collect();
    assert_eq!(left, [Some("c".into()), None]);
}
