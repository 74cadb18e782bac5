//! Telling an S3 server that each part of an upload is binary, which `object_store` says only of the
//! whole. SeaweedFS otherwise guesses, gzips some parts, and inflates all 8 MB for each cell read.

use async_trait::async_trait;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpService, ReqwestConnector,
};
use object_store::{ClientOptions, HeaderValue};

pub(super) const BINARY: &str = "application/octet-stream";

#[derive(Debug)]
pub(super) struct Connector;

#[derive(Debug)]
struct Labelling(HttpClient);

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(Labelling(ReqwestConnector::default().connect(options)?)))
    }
}

#[async_trait]
impl HttpService for Labelling {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        if request.uri().query().is_some_and(|query| query.starts_with("partNumber=")) {
            request.headers_mut().insert("content-type", HeaderValue::from_static(BINARY));
        }
        self.0.execute(request).await
    }
}
