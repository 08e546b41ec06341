//! The OpenAPI document, made from the route table.

use axum::response::Response;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use sealpack_core::wire::Envelope;
use serde_json::{Value, json};

use super::extract::{JSON, typed};
use super::{Content, Route, table};

pub async fn serve() -> Response {
    typed(JSON, format!("{:#}\n", document()))
}

fn document() -> Value {
    let settings =
        SchemaSettings::draft2020_12().with(|settings| settings.definitions_path = "/components/schemas".into());
    let mut schemas = settings.into_generator();
    let mut paths = json!({});
    for route in table() {
        paths[route.path.replace('*', "")][route.method.as_str().to_lowercase()] = operation(&route, &mut schemas);
    }
    let failure = Content::Json(Envelope::<()>::json_schema).describe(&mut schemas);
    json!({
        "openapi": "3.1.0",
        "info": { "title": "Sealpack registry", "version": env!("CARGO_PKG_VERSION") },
        "security": [{ "token": [] }, {}],
        "paths": paths,
        "components": {
            "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
            "responses": { "Failure": { "description": "The request failed.", "content": failure } },
            "schemas": schemas.take_definitions(true),
        },
    })
}

fn operation(route: &Route, schemas: &mut SchemaGenerator) -> Value {
    let names = route.path.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'));
    let in_path = |name: &str| json!({ "name": name.trim_start_matches('*'), "in": "path", "required": true, "schema": { "type": "string" } });
    let mut parameters: Vec<_> = names.map(in_path).collect();
    let query = route.query.map(|describe| describe(schemas).to_value()).unwrap_or_default();
    for (name, schema) in query["properties"].as_object().into_iter().flatten() {
        parameters.push(json!({ "name": name, "in": "query", "schema": schema }));
    }
    let mut operation = json!({ "summary": route.summary, "parameters": parameters });
    if let Some(body) = &route.body {
        operation["requestBody"] = json!({ "required": true, "content": body.describe(schemas) });
    }
    operation["responses"] = match &route.answer {
        Some(answer) => json!({ "200": { "description": "Done.", "content": answer.describe(schemas) } }),
        None => json!({ "303": { "description": "Go on to the `Location`." } }),
    };
    operation["responses"]["default"] = match &route.failure {
        Some(failure) => json!({ "description": "The request failed.", "content": failure.describe(schemas) }),
        None => json!({ "$ref": "#/components/responses/Failure" }),
    };
    operation
}

impl Content {
    fn describe(&self, schemas: &mut SchemaGenerator) -> Value {
        match self {
            Self::Json(describe) => json!({ JSON: { "schema": describe(schemas) } }),
            Self::Bytes(content_type) => json!({ *content_type: {} }),
        }
    }
}
