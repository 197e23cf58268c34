//! A wrong way to fire a schedule.

use smol_str::format_smolstr;

use crate::lifecycle::{Job, Schedule};
use crate::protocol::{Context, Jobproof, Next, Protocol, Stage, Write, schedule};

/// A node submits what is due by its own copy of the cursor, like any other job, and saves the
/// cursor afterwards. Another node, or the same one after a crash, fires the instant again.
pub struct CursorInMemory;

impl Protocol for CursorInMemory {
    fn fire(&self, moved: Schedule, job: Job, cx: &Context) -> Next {
        // A skip has to be saved in any case, and the cursor goes with it.
        if moved.skip.is_some() {
            return Jobproof.fire(moved, job, cx);
        }
        let key = format_smolstr!("{}#{}", job.key, cx.write.0);
        Next::Call(Stage::Scheduling(moved, vec![Write::Insert(Job { key, ..job })]))
    }

    fn scheduled(&self, record: Schedule, writes: &[Write], cx: &Context) -> Next {
        match writes {
            [Write::Insert(_)] => schedule::update(record),
            _ => schedule::written(record, cx),
        }
    }
}
