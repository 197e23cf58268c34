//! The routes about templates.

use axum::Json;
use axum::extract::State;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::auth::{Operator, Person};
use super::error::ErrorBody;
use super::extract::{Body, Path};
use super::wire::{TemplateList, TemplateView};
use super::{Answer, Api};
use crate::definition::{Definition, HIDDEN};

pub(super) fn routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new().routes(routes!(list_templates)).routes(routes!(
        show_template,
        add_template,
        update_template,
        drop_template
    ))
}

fn view(name: String, mut definition: Definition) -> TemplateView {
    definition.secrets().for_each(|value| *value = HIDDEN.into());
    TemplateView { name, definition }
}

/// Lists the templates.
#[utoipa::path(get, path = "/v1/templates",
    responses((status = OK, body = TemplateList), (status = "default", body = ErrorBody)))]
async fn list_templates(_: Person, State(api): State<Api>) -> Answer<TemplateList> {
    let templates = api.manager().templates().await?.into_iter();
    Ok(Json(TemplateList { templates: templates.map(|(name, t)| view(name.into(), t)).collect() }))
}

/// Shows a template.
#[utoipa::path(get, path = "/v1/templates/{name}", params(("name" = String, Path)),
    responses((status = OK, body = TemplateView), (status = "default", body = ErrorBody)))]
async fn show_template(
    _: Person,
    State(api): State<Api>,
    Path(name): Path<String>,
) -> Answer<TemplateView> {
    let template = api.manager().template(&name).await?;
    Ok(Json(view(name, template)))
}

/// Adds a template. Adding the same one again changes nothing.
#[utoipa::path(post, path = "/v1/templates/{name}", params(("name" = String, Path)), request_body = Definition,
    responses((status = OK, body = TemplateView), (status = "default", body = ErrorBody)))]
async fn add_template(
    _: Operator,
    State(api): State<Api>,
    Path(name): Path<String>,
    Body(template): Body<Definition>,
) -> Answer<TemplateView> {
    api.manager().add_template(&name, &template).await?;
    Ok(Json(view(name, template)))
}

/// Replaces a template. The jobs that were made from it keep what they were given.
#[utoipa::path(put, path = "/v1/templates/{name}", params(("name" = String, Path)), request_body = Definition,
    responses((status = OK, body = TemplateView), (status = "default", body = ErrorBody)))]
async fn update_template(
    _: Operator,
    State(api): State<Api>,
    Path(name): Path<String>,
    Body(template): Body<Definition>,
) -> Answer<TemplateView> {
    api.manager().update_template(&name, &template).await?;
    Ok(Json(view(name, template)))
}

/// Drops a template, unless a job that was made from it has not ended. Answers with what it was.
#[utoipa::path(delete, path = "/v1/templates/{name}", params(("name" = String, Path)),
    responses((status = OK, body = TemplateView), (status = "default", body = ErrorBody)))]
async fn drop_template(
    _: Operator,
    State(api): State<Api>,
    Path(name): Path<String>,
) -> Answer<TemplateView> {
    let template = api.manager().template(&name).await?;
    api.manager().drop_template(&name).await?;
    Ok(Json(view(name, template)))
}
