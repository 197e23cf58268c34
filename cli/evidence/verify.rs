use crate::output::{Exit, Output};
pub fn run(_: Output) -> Exit {
    Exit::DONE
}
