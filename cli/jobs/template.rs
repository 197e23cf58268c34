//! `jobproof template`.

use jobproof_manager::http::Client;
use jobproof_manager::http::wire::TemplateView;

use super::definition::JobFlags;
use crate::output::{Failure, Output, printable, table};

#[derive(clap::Subcommand)]
pub enum Action {
    /// Store a job file or a command under a name
    Add {
        name: String,
        #[command(flatten)]
        job: JobFlags,
    },
    /// List the templates
    List,
    /// Show a template, with its environment variables and values hidden
    Show { name: String },
    /// Replace a template. Jobs that were made from it keep what they were given
    Update {
        name: String,
        #[command(flatten)]
        job: JobFlags,
    },
    /// Remove a template that has no live job
    Drop { name: String },
}

pub async fn run(action: Action, client: &Client, output: Output) -> Result<(), Failure> {
    let done = |view: TemplateView, verb| {
        output.print(&view, format!("template {} was {verb}", view.name))
    };
    match action {
        Action::Add { name, job } => {
            done(client.add_template(&name, &job.template()?).await?, "added")
        }
        Action::Update { name, job } => {
            done(client.update_template(&name, &job.template()?).await?, "updated")
        }
        Action::Drop { name } => done(client.drop_template(&name).await?, "dropped"),
        Action::Show { name } => {
            let view = client.template(&name).await?;
            output.print(&view, toml::to_string(&view.definition).map_err(Failure::bad_input)?);
        }
        Action::List => {
            let list = client.templates().await?;
            let rows = list.templates.iter().map(|TemplateView { name, definition }| {
                let steps = definition.steps.iter().flatten().map(|step| &step.name);
                [
                    name.clone(),
                    printable(&shell_words::join(definition.command.iter().flatten().chain(steps))),
                ]
            });
            output.print(
                &list,
                table([["NAME", "COMMAND OR STEPS"].map(String::from)].into_iter().chain(rows)),
            );
        }
    }
    Ok(())
}
