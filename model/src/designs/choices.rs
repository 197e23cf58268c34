//! The decisions that a design file chooses among. `template.toml` says what each choice means.

use serde::{Deserialize, Serialize};
use strum::VariantArray;

use super::Model;

/// One decision, made differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Change {
    pub decision: &'static str,
    pub choice: &'static str,
    /// The model in which the decision is made.
    pub model: Model,
    /// All the choices, with this one among them.
    pub result: Choices,
}

macro_rules! decisions {
    ($($model:ident $decision:ident: $kind:ident = $shipped:ident $(| $other:ident)+;)*) => {
        $(
            #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
            #[derive(VariantArray, strum::IntoStaticStr)]
            #[serde(rename_all = "kebab-case")]
            #[strum(serialize_all = "kebab-case")]
            pub enum $kind {
                #[default]
                $shipped,
                $($other),+
            }
        )*

        /// A choice for every decision. The defaults are those that jobproof ships.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct Choices {
            $(#[serde(skip_serializing_if = "is_default")] pub $decision: $kind,)*
        }

        impl Choices {
            /// Every way to make one decision differently.
            pub fn changes(self) -> Vec<Change> {
                let mut changes = Vec::new();
                $(for &choice in $kind::VARIANTS.iter().filter(|&&choice| choice != self.$decision) {
                    let (decision, result) = (stringify!($decision), Self { $decision: choice, ..self });
                    changes.push(Change { decision, choice: choice.into(), model: Model::$model, result });
                })*
                changes
            }

            /// Whether any decision of this model is not jobproof's.
            pub fn departs_in(self, model: Model) -> bool {
                $(model == Model::$model && !is_default(&self.$decision))||*
            }
        }
    };
}

decisions! {
    Job launch: Launch = Queue | RegisterThenSubmit | SubmitThenRegister;
    Job submit_error: SubmitError = Unknown | Fail | Delete | Resubmit;
    Job not_found: NotFound = Lost | Fail | Resubmit;
    Job expired_lease: ExpiredLease = Adopt | Rerun | Fail;
    Job record_timeout: RecordTimeout = Resend | Discard;
    Job stop: Stop = Record | Memory;
    Job writes: Writes = Versioned | Unversioned;
    Job restart: Restart = Guarded | Unguarded;
    Job keys: Keys = Unique | WhileLive | None;
    Job times: Times = Reported | Polled;
    Job cleanup: Cleanup = AfterResult | BeforeResult | Never;
    Batch batch_stop: BatchStop = Parent | RunningSteps;
    Batch checkpoints: Checkpoints = Fenced | Unfenced;
    Schedule cursor: Cursor = Store | Memory;
    Application recovery: Recovery = Claimed | Eager;
    Application results: Results = Kept | Removed;
}

impl Choices {
    /// Those in which it departs from jobproof, or else that of one job.
    pub fn models(self) -> Vec<Model> {
        let all = Model::VARIANTS.iter().copied();
        let mut models = Vec::from_iter(all.filter(|&model| self.departs_in(model)));
        models.extend(models.is_empty().then_some(Model::Job));
        models
    }

    /// How many attempts a check needs in order to come to these choices.
    pub fn attempts_min(self) -> u8 {
        let needs_two =
            self.restart == Restart::Unguarded || self.models()[0] == Model::Application;
        if needs_two { 2 } else { 1 }
    }

    /// Whether a look can lead to a call on an execution, with no write in between.
    pub fn acts_on_looks(self) -> bool {
        self.not_found == NotFound::Resubmit || self.cleanup == Cleanup::BeforeResult
    }

    /// Whether it differs in a decision that only a one-shot executor calls for.
    pub fn concerns_one_shots(self) -> bool {
        !is_default(&self.submit_error) || !is_default(&self.not_found)
    }

    /// Whether the answer to a repeated key depends on what has become of its job.
    pub fn keys_expire(self) -> bool {
        self.keys != Keys::Unique
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
