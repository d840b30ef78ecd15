use errand::provider::{Price, Unavailable};

use super::*;

fn keyed(variable: &str) -> ProviderSettings {
    with_variables(&[(variable, " key\r\n")])
}

#[test]
fn one_key_is_enough_and_allows_that_providers_known_models() {
    assert_eq!(Providers::new(ProviderSettings::default()).unwrap().model(None).unwrap_err(), Unavailable::NoModel);
    let providers = Providers::new(keyed("GEMINI_API_KEY")).unwrap();
    assert_eq!(providers.model(None).unwrap().name(), "gemini/gemini-3.8-flash");
    assert_eq!(providers.model(Some(" Gemini/gemini-4-neon")).unwrap().context_window(), Some(1_048_576));
    for (name, cure) in [("gemini/new", "ERRAND_ALLOWED_MODELS"), ("openai/gpt-6-sol", "OPENAI_API_KEY")] {
        assert!(providers.model(Some(name)).unwrap_err().to_string().contains(cure));
    }
}

#[test]
fn a_list_of_models_and_prices_overrides_the_table() {
    let providers = Providers::new(ProviderSettings {
        allowed_models: vec!["openai-compatible/acme/*".into()],
        prices: vec!["openai-compatible/acme/X=3:0.3:15".parse().unwrap()],
        ..keyed("OPENAI_API_KEY")
    });
    let priced = |name| providers.as_ref().unwrap().model(Some(name)).ok().map(|model| model.has_price());
    let names = ["openai/gpt-6.2-sol", "openai/gpt-6-sol", "openai-compatible/acme/X", "openai-compatible/acme/y"];
    assert_eq!(names.map(priced), [Some(true), None, Some(true), Some(false)]);
    for bad in ["x=1:1:1", "openai/x=1:1", "openai/x=1:-1:1", "openai/x=NaN:1:1"] {
        assert!(bad.parse::<Price>().is_err(), "{bad}");
    }
}

#[test]
fn a_mistyped_setting_names_itself() {
    let model = |name: &str| ProviderSettings { model: Some(name.into()), ..ProviderSettings::default() };
    let cases = [
        (model("claude-opus-5"), "ERRAND_MODEL", "anthropic/claude-opus-5"),
        (model("anthropic/claude-opus-5"), "ERRAND_MODEL", "ANTHROPIC_API_KEY"),
        (with_variables(&[("OPENAI_BASE_URL", "localhost:8080")]), "OPENAI_BASE_URL", "http://"),
        (model("vllm/qwen"), "ERRAND_MODEL", "ERRAND_PROVIDER_<NAME>_URL"),
        (keyed("ERRAND_PROVIDER_VLLM_KEY"), "ERRAND_PROVIDER_VLLM_URL", "not set"),
        (keyed("ERRAND_PROVIDER_VLLM_DIALECT"), "ERRAND_PROVIDER_VLLM_DIALECT", "chat, responses"),
        (keyed("ERRAND_PROVIDER_GROQ_HEADERS"), "ERRAND_PROVIDER_GROQ_HEADERS", "Name: value"),
        (
            ProviderSettings { fallback_models: vec!["groq/x".into()], ..ProviderSettings::default() },
            "ERRAND_FALLBACK_MODELS",
            "GROQ_API_KEY",
        ),
        (
            ProviderSettings { allowed_models: vec!["gpt*".into()], ..ProviderSettings::default() },
            "ERRAND_ALLOWED_MODELS",
            "openai/ID",
        ),
    ];
    for (settings, setting, cure) in cases {
        let error = Providers::new(settings).err().unwrap().to_string();
        assert!(error.starts_with(setting) && error.contains(cure), "{error}");
    }
}

#[tokio::test]
async fn a_base_url_works_with_or_without_its_version() {
    for (dialect, version) in Dialect::ALL.into_iter().zip(["/v1", "/v1", "/v1", "/v1beta"]) {
        for suffix in ["", "/", version, &format!("{version}/")] {
            let mut talk = Talk::new(dialect, [Reply::text("ok")]).await;
            let mut settings = settings(&talk.stand_in);
            let (_, url) = &mut settings.variables[2];
            *url = format!("{}{suffix}", url.trim_end_matches("/v1"));
            talk.model = Providers::new(settings).unwrap().model(None).unwrap();
            assert_eq!(talk.ask().await.unwrap().text(), "ok");
        }
    }
}

#[test]
fn a_variable_that_is_meant_for_another_program_does_not_stop_the_server() {
    let settings = with_variables(&[("OPENAI_API_KEY", "key"), ("GOOGLE_APPLICATION_CREDENTIALS", "/nowhere")]);
    let error = Providers::new(settings).unwrap().model(Some("vertex/gemini-3.8-flash")).unwrap_err();
    assert!(error.to_string().contains("GOOGLE_APPLICATION_CREDENTIALS must be"), "{error}");

    for (variable, cure) in [
        ("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_ENDPOINT is not set"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_APPLICATION_CREDENTIALS must be"),
    ] {
        let error = Providers::new(keyed(variable)).unwrap().model(None).unwrap_err();
        assert!(error.to_string().contains(cure), "{error}");
    }
    let settings = with_variables(&[("AZURE_OPENAI_API_KEY", "key"), ("AWS_BEARER_TOKEN_BEDROCK", "key")]);
    assert!(Providers::new(settings).unwrap().model(None).unwrap().name().starts_with("bedrock/"));
}

/// The headers that a model's endpoint gets.
async fn headers_sent(model: &str, dialect: Dialect, url_variable: &str, variables: &[(&str, &str)]) -> Vec<String> {
    let mut talk = Talk::new(dialect, [Reply::text("ok")]).await;
    let settings = with_variables(&[variables, &[(url_variable, &*talk.stand_in.url)]].concat());
    talk.model =
        Providers::new(ProviderSettings { model: Some(model.into()), ..settings }).unwrap().model(None).unwrap();
    talk.ask().await.unwrap();
    talk.stand_in.requests()[0]
        .headers
        .iter()
        .map(|(name, value)| format!("{name}: {}", value.to_str().unwrap()))
        .collect()
}

#[tokio::test]
async fn the_usual_key_and_headers_do_not_follow_a_provider_to_an_address_of_its_own() {
    let own = format!("x-api-key: {MODEL_KEY}");
    for (name, dialect) in
        [("OPENAI_COMPATIBLE", Dialect::Chat), ("XAI", Dialect::Chat), ("ANTHROPIC", Dialect::Anthropic)]
    {
        let [url, headers] = ["URL", "HEADERS"].map(|suffix| format!("ERRAND_PROVIDER_{name}_{suffix}"));
        let variables = [
            ("OPENAI_API_KEY", "usual"),
            ("XAI_API_KEY", "usual"),
            ("ANTHROPIC_AUTH_TOKEN", "usual"),
            (&*headers, &*own),
        ];
        let sent = headers_sent(&format!("{name}/x"), dialect, &url, &variables).await;
        assert!(!sent.concat().contains("usual"), "{sent:?}");
    }
    let variables = [("ANTHROPIC_CUSTOM_HEADERS", "x-team: usual"), ("ERRAND_PROVIDER_ANTHROPIC_KEY", MODEL_KEY)];
    let sent = headers_sent("anthropic/x", Dialect::Anthropic, "ERRAND_PROVIDER_ANTHROPIC_URL", &variables).await;
    assert!(sent.contains(&own) && !sent.concat().contains("usual"), "{sent:?}");
}

#[tokio::test]
async fn anthropics_token_is_a_bearer_token() {
    let variables = [("ANTHROPIC_AUTH_TOKEN", MODEL_KEY)];
    let sent = headers_sent("anthropic/x", Dialect::Anthropic, "ANTHROPIC_BASE_URL", &variables).await;
    assert!(sent.contains(&format!("authorization: Bearer {MODEL_KEY}")) && !sent.concat().contains("x-api-key"));
}

#[test]
fn ollama_needs_no_variable_but_is_used_only_if_the_operator_names_it() {
    assert!(Providers::new(keyed("OPENAI_API_KEY")).unwrap().model(Some("ollama/qwen3")).is_err());
    let settings = ProviderSettings { model: Some("ollama/qwen3".into()), ..ProviderSettings::default() };
    assert_eq!(Providers::new(settings).unwrap().model(Some("ollama/gemma3")).unwrap().name(), "ollama/gemma3");
}
