//! Lets a turn tell the time that its tools wait for a shell or a browser from the time that they work.

use tokio::sync::watch;

tokio::task_local! {
    /// How many futures of the task wait for a slot.
    static WAITING: watch::Sender<u32>;
}

/// Runs `work`, and keeps in `count` how many of its futures are inside [`for_slot`].
pub async fn counted<T>(count: watch::Sender<u32>, work: impl Future<Output = T>) -> T {
    WAITING.scope(count, work).await
}

pub async fn for_slot<T>(slot: impl Future<Output = T>) -> T {
    struct Counted(watch::Sender<u32>);
    impl Drop for Counted {
        fn drop(&mut self) {
            self.0.send_modify(|count| *count -= 1);
        }
    }
    let _counted = WAITING.try_with(|count| {
        count.send_modify(|count| *count += 1);
        Counted(count.clone())
    });
    slot.await
}
