//! Submitting an app. The body is the RPC's message under other names, so it is read straight into that.

use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use heddle_conf::WebAccess;
use heddle_model::{AppId, ReservationId, ResourceTypes};
use heddle_wire::{Credentials, proto};
use percent_encoding::percent_decode_str;
use serde_json::json;

use super::amounts::{self, Amounts};
use super::api::{BASE, Call};
use crate::rest::{Answer, Document, Fault, Field, Root};

pub(super) async fn new_app(call: Call) -> Answer {
    check_submissions(&call.view.settings().web_access)?;
    let (id, largest) = call.caller.new_app().await?;
    let new = json!({"application-id": id.to_string(), "maximum-resource-capability": Amounts(largest, call.types())});
    call.reply(Root::Bare("NewApplication"), &new)
}

pub(super) async fn submit(call: Call, headers: HeaderMap, body: Document) -> Answer {
    check_submissions(&call.view.settings().web_access)?;
    let body = body.root("application-submission-context");
    let id: AppId = body.get("application-id").required()?;
    call.caller.submit(read(id, &body, call.types())?).await?;
    let host = headers.get(header::HOST).and_then(|host| host.to_str().ok()).map(str::to_owned);
    let host = host.unwrap_or_else(|| call.view.settings().web.to_string());
    Ok((StatusCode::ACCEPTED, [(header::LOCATION, format!("{}://{host}{BASE}/apps/{id}", call.scheme()))])
        .into_response())
}

pub(crate) fn check_submissions(access: &WebAccess) -> Result<(), Fault> {
    match access.takes_submissions {
        true => Ok(()),
        false => Err(Fault::forbidden(format_args!(
            "App submission via REST is disabled: see {}",
            WebAccess::SUBMISSIONS_KEY
        ))),
    }
}

fn read(id: AppId, body: &Field, types: &ResourceTypes) -> Result<proto::Submission, Fault> {
    let size = Some(proto::Resource::new(amounts::read(&body.get("resource"), types)?, types));
    let master_label = body.get("am-container-node-label-expression").parsed()?;
    Ok(proto::Submission {
        app: Some(id.into()),
        name: body.get("application-name").text()?,
        queue: body.get("queue").parsed()?,
        priority: body.get("priority").parsed::<i32>()?.map(Into::into),
        master_launch: Some(launch(&body.get("am-container-spec"))?),
        unmanaged: body.get("unmanaged-AM").parsed()?,
        max_attempts: body.get("max-app-attempts").parsed()?,
        app_type: body.get("application-type").parsed()?,
        keep_containers: body.get("keep-containers-across-application-attempts").parsed()?,
        tags: body.get("application-tags").get("tag").texts()?,
        failure_window_ms: body.get("attempt-failures-validity-interval").parsed()?,
        reservation: body.get("reservation-id").parsed::<ReservationId>()?.map(Into::into),
        label: body.get("app-node-label-expression").parsed()?,
        cancel_tokens: body.get("cancel-tokens-when-complete").parsed()?,
        log_rules: log_rules(&body.get("log-aggregation-context"))?,
        master_asks: vec![proto::Ask { place: Some("*".to_owned()), size, label: master_label, ..Default::default() }],
        ..Default::default()
    })
}

fn log_rules(context: &Field) -> Result<Option<proto::LogRules>, Fault> {
    let rules = proto::LogRules {
        include: context.get("log-include-pattern").text()?,
        exclude: context.get("log-exclude-pattern").text()?,
        rolled_include: context.get("rolled-log-include-pattern").text()?,
        rolled_exclude: context.get("rolled-log-exclude-pattern").text()?,
        policy: context.get("log-aggregation-policy-class-name").text()?,
        policy_parameters: context.get("log-aggregation-policy-parameters").text()?,
    };
    Ok(context.is_present().then_some(rules))
}

fn launch(spec: &Field) -> Result<proto::LaunchContext, Fault> {
    let command = spec.get("commands").get("command").texts()?;
    let mut launch = proto::LaunchContext { command, ..Default::default() };
    for (name, value) in spec.get("local-resources").entries()? {
        launch.files.push(proto::NamedFile { name: Some(name), file: Some(file(&value)?) });
    }
    for (name, value) in spec.get("environment").entries()? {
        launch.environment.push(proto::NamedText { name: Some(name), value: value.text()? });
    }
    for (name, value) in spec.get("service-data").entries()? {
        launch.service_data.push(proto::NamedBytes { name: Some(name), value: Some(bytes(&value)?.into()) });
    }
    let acls = spec.get("application-acls");
    for (name, value) in acls.entries()? {
        let access = match &*name {
            "VIEW_APP" => proto::Access::View,
            "MODIFY_APP" => proto::Access::Modify,
            _ => return Err(acls.wrong("may have only the keys VIEW_APP and MODIFY_APP")),
        };
        launch.acls.push(proto::Acl { access: Some(access.into()), allowed: value.text()? });
    }
    let (given, mut credentials) = (spec.get("credentials"), Credentials::default());
    for (alias, value) in given.get("tokens").entries()? {
        let unreadable = |why| given.wrong(format_args!("has a token {alias:.100} that cannot be read: {why}"));
        credentials.set_written_token(&alias, &bytes(&value)?).map_err(unreadable)?;
    }
    for (alias, value) in given.get("secrets").entries()? {
        credentials.set_secret(&alias, bytes(&value)?.into());
    }
    Ok(proto::LaunchContext { credentials: Some(credentials.to_bytes()), ..launch })
}

fn file(file: &Field) -> Result<proto::LocalFile, Fault> {
    use proto::{FileKind as Kind, Visibility};
    let kind = file.get("type").choice(&[("FILE", Kind::File), ("ARCHIVE", Kind::Archive), ("PATTERN", Kind::Pattern)]);
    let visibilities =
        [("PUBLIC", Visibility::Public), ("PRIVATE", Visibility::Private), ("APPLICATION", Visibility::Application)];
    let source = file.get("resource");
    Ok(proto::LocalFile {
        source: Some(url(&source.required::<String>()?).ok_or_else(|| source.wrong("is not a URL like file:///a/b"))?),
        size: file.get("size").parsed()?,
        modified: file.get("timestamp").parsed()?,
        kind: Some(kind?.into()),
        visibility: Some(file.get("visibility").choice(&visibilities)?.into()),
        pattern: file.get("pattern").text()?,
        upload_to_shared_cache: None,
    })
}

/// As Hadoop takes a path's URL apart: there may be no scheme, or no host.
fn url(text: &str) -> Option<proto::Url> {
    let (scheme, rest) = text.split_once(':').filter(|(scheme, _)| !scheme.contains('/')).unwrap_or(("", text));
    let (authority, path) = match rest.strip_prefix("//") {
        Some(rest) => rest.split_at(rest.find('/')?),
        None => ("", rest),
    };
    let (user, address) = authority.rsplit_once('@').unwrap_or(("", authority));
    let (host, port) = address.rsplit_once(':').filter(|_| !address.ends_with(']')).unwrap_or((address, "-1"));
    let [scheme, user, host] = [scheme, user, host].map(|part| (!part.is_empty()).then(|| part.to_owned()));
    let path = percent_decode_str(path).decode_utf8().ok().filter(|path| path.starts_with('/'))?;
    Some(proto::Url { scheme, user, host, port: Some(port.parse().ok()?), path: Some(path.into_owned()) })
}

/// Hadoop takes either alphabet of Base64, with or without padding and line ends.
fn bytes(field: &Field) -> Result<Vec<u8>, Fault> {
    let text = field.text()?.unwrap_or_default().replace('+', "-").replace('/', "_");
    let text = text.replace(|c: char| c == '=' || c.is_ascii_whitespace(), "");
    URL_SAFE_NO_PAD.decode(text).map_err(|why| field.wrong(format_args!("is not Base64: {why}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_come_apart_as_in_hadoop() {
        let parts = |text| {
            url(text).map(|url| format!("{}|{}|{}|{}|{}", url.scheme(), url.user(), url.host(), url.port(), url.path()))
        };
        assert_eq!(parts("hdfs://ann@nn:8020/a%20b:c").unwrap(), "hdfs|ann|nn|8020|/a b:c");
        for text in ["file:///a", "file:/a"] {
            assert_eq!(parts(text).unwrap(), "file|||-1|/a");
        }
        assert_eq!(parts("/a:b").unwrap(), "|||-1|/a:b");
        assert_eq!([parts("a/b"), parts("hdfs://nn"), parts("hdfs://nn:x/a")], [None, None, None]);
    }
}
