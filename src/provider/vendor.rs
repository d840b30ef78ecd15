//! The services that Errand knows, one row each. The dialects read a row's quirks and never ask whose it is.

use super::catalog::{ANTHROPIC, DEEPSEEK, GEMINI, GROQ, KnownModel, MISTRAL, OPENAI, XAI};
use super::dialect::Dialect;
use super::quirk::Quirk::{self, *};
use crate::session::Effort;

/// Unlike that provider's key it is sent as a bearer token, as Anthropic's SDK does.
pub const ANTHROPIC_TOKEN: &str = "ANTHROPIC_AUTH_TOKEN";

#[derive(Clone, Copy)]
pub struct Vendor {
    /// What stands before the slash in a model's name.
    pub name: &'static str,
    /// Of a vendor's rows, a model goes to the first whose `serves` is part of its id.
    pub serves: &'static str,
    pub dialect: Dialect,
    /// In each list of variables, the first that is set counts.
    pub key_variables: &'static [&'static str],
    pub url_variables: &'static [&'static str],
    pub header_variables: &'static [&'static str],
    pub auth: Auth,
    /// Empty if the operator must give an address.
    pub origin: &'static str,
    pub region: Option<Region>,
    /// An address may be given with or without this.
    pub base_path: &'static str,
    pub route: &'static str,
    pub default_model: Option<&'static str>,
    pub catalogs: &'static [&'static [KnownModel]],
    /// Without `ERRAND_ALLOWED_MODELS`, a request may name only the models in `catalogs`.
    pub catalog_only: bool,
    pub quirks: &'static [Quirk],
}

#[derive(Clone, Copy, PartialEq)]
pub enum Auth {
    Bearer,
    Header(&'static str),
    /// The key is the path of a Google service account's file.
    ServiceAccount,
}

/// What fills `{region}` in an origin or a route.
#[derive(Clone, Copy)]
pub struct Region {
    pub variables: &'static [&'static str],
    pub default: &'static str,
    /// The regions whose origin does not follow the pattern.
    pub origins: &'static [(&'static str, &'static str)],
}

/// Any server that speaks Chat Completions. The next three are the same for the other dialects.
const CHAT: Vendor = Vendor {
    name: "",
    serves: "",
    dialect: Dialect::Chat,
    key_variables: &[],
    url_variables: &[],
    header_variables: &[],
    auth: Auth::Bearer,
    origin: "",
    region: None,
    base_path: "/v1",
    route: "/chat/completions",
    default_model: None,
    catalogs: &[ANTHROPIC, OPENAI, GEMINI],
    catalog_only: false,
    quirks: &[],
};
const RESPONSES: Vendor = Vendor { dialect: Dialect::Responses, route: "/responses", ..CHAT };
const MESSAGES: Vendor = Vendor {
    dialect: Dialect::Anthropic,
    auth: Auth::Header("x-api-key"),
    route: "/messages",
    quirks: &[RefusesEffort(Effort::None), RefusesEffort(Effort::Minimal)],
    ..CHAT
};
const GENERATE_CONTENT: Vendor = Vendor {
    dialect: Dialect::Gemini,
    auth: Auth::Header("x-goog-api-key"),
    base_path: "/v1beta",
    route: "/models/{model}:streamGenerateContent",
    quirks: &[RefusesEffort(Effort::None), RefusesEffort(Effort::Max)],
    ..CHAT
};

const BEDROCK: Vendor = Vendor {
    name: "bedrock",
    key_variables: &["AWS_BEARER_TOKEN_BEDROCK"],
    url_variables: &["ANTHROPIC_BEDROCK_BASE_URL", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME"],
    origin: "https://bedrock-runtime.{region}.amazonaws.com",
    region: Some(Region { variables: &["AWS_REGION", "AWS_DEFAULT_REGION"], default: "us-east-1", origins: &[] }),
    base_path: "/openai/v1",
    ..CHAT
};

const VERTEX: Vendor = Vendor {
    name: "vertex",
    key_variables: &["GOOGLE_APPLICATION_CREDENTIALS"],
    url_variables: &["GOOGLE_VERTEX_BASE_URL"],
    auth: Auth::ServiceAccount,
    origin: "https://{region}-aiplatform.googleapis.com",
    region: Some(Region {
        variables: &["GOOGLE_CLOUD_LOCATION", "CLOUD_ML_REGION"],
        default: "global",
        origins: &[
            ("global", "https://aiplatform.googleapis.com"),
            ("us", "https://aiplatform.us.rep.googleapis.com"),
            ("eu", "https://aiplatform.eu.rep.googleapis.com"),
        ],
    }),
    base_path: "/v1",
    route: "/projects/{project}/locations/{region}/publishers/google/models/{model}:streamGenerateContent",
    ..GENERATE_CONTENT
};

/// In the order in which a key picks the default model.
pub const VENDORS: &[Vendor] = &[
    Vendor {
        name: "anthropic",
        key_variables: &["ANTHROPIC_API_KEY", ANTHROPIC_TOKEN],
        url_variables: &["ANTHROPIC_BASE_URL"],
        header_variables: &["ANTHROPIC_CUSTOM_HEADERS"],
        origin: "https://api.anthropic.com",
        default_model: Some("claude-sonnet-5-6"),
        catalogs: &[ANTHROPIC],
        catalog_only: true,
        quirks: &[RefusesEffort(Effort::None), RefusesEffort(Effort::Minimal), NoSchemaCaps],
        ..MESSAGES
    },
    Vendor {
        name: "openai",
        key_variables: &["OPENAI_API_KEY"],
        url_variables: &["OPENAI_BASE_URL"],
        origin: "https://api.openai.com",
        default_model: Some("gpt-6.2-sol"),
        catalogs: &[OPENAI],
        catalog_only: true,
        ..RESPONSES
    },
    Vendor {
        name: "gemini",
        key_variables: &["GOOGLE_API_KEY", "GEMINI_API_KEY"],
        url_variables: &["GOOGLE_GEMINI_BASE_URL"],
        origin: "https://generativelanguage.googleapis.com",
        default_model: Some("gemini-3.8-flash"),
        catalogs: &[GEMINI],
        catalog_only: true,
        ..GENERATE_CONTENT
    },
    Vendor {
        name: "openai-compatible",
        key_variables: &["OPENAI_API_KEY"],
        url_variables: &["OPENAI_BASE_URL"],
        origin: "https://api.openai.com",
        catalogs: &[],
        catalog_only: true,
        ..CHAT
    },
    Vendor {
        name: "openrouter",
        key_variables: &["OPENROUTER_API_KEY"],
        url_variables: &["OPENROUTER_BASE_URL"],
        origin: "https://openrouter.ai",
        base_path: "/api/v1",
        default_model: Some("anthropic/claude-sonnet-5.6"),
        quirks: &[NestedEffort],
        ..CHAT
    },
    Vendor {
        name: "groq",
        key_variables: &["GROQ_API_KEY"],
        url_variables: &["GROQ_BASE_URL"],
        origin: "https://api.groq.com",
        base_path: "/openai/v1",
        default_model: Some("openai/gpt-oss-120b"),
        catalogs: &[GROQ],
        quirks: &[RefusesEffort(Effort::Minimal), RefusesEffort(Effort::Xhigh), RefusesEffort(Effort::Max)],
        ..CHAT
    },
    Vendor {
        name: "deepseek",
        key_variables: &["DEEPSEEK_API_KEY"],
        url_variables: &["DEEPSEEK_BASE_URL"],
        origin: "https://api.deepseek.com",
        default_model: Some("deepseek-flash"),
        catalogs: &[DEEPSEEK],
        quirks: &[NoFormat, ReasoningOnEveryReply],
        ..CHAT
    },
    Vendor {
        name: "mistral",
        key_variables: &["MISTRAL_API_KEY"],
        url_variables: &["MISTRAL_BASE_URL"],
        origin: "https://api.mistral.ai",
        default_model: Some("mistral-large-latest"),
        catalogs: &[MISTRAL],
        quirks: &[NoStreamOptions, NoUserAfterTool],
        ..CHAT
    },
    Vendor {
        name: "xai",
        key_variables: &["XAI_API_KEY"],
        url_variables: &["XAI_BASE_URL"],
        origin: "https://api.x.ai",
        default_model: Some("grok-4.7"),
        catalogs: &[XAI],
        quirks: &[RefusesEffort(Effort::Minimal), RefusesEffort(Effort::Xhigh), RefusesEffort(Effort::Max)],
        ..CHAT
    },
    Vendor {
        name: "azure",
        key_variables: &["AZURE_OPENAI_API_KEY"],
        url_variables: &["AZURE_OPENAI_ENDPOINT"],
        auth: Auth::Header("api-key"),
        base_path: "/openai/v1",
        default_model: Some("gpt-6.2-sol"),
        ..RESPONSES
    },
    Vendor {
        serves: "claude",
        dialect: Dialect::Anthropic,
        base_path: "/anthropic/v1",
        route: MESSAGES.route,
        default_model: Some("global.anthropic.claude-sonnet-5-6"),
        quirks: MESSAGES.quirks,
        ..BEDROCK
    },
    BEDROCK,
    Vendor {
        serves: "claude",
        dialect: Dialect::Anthropic,
        url_variables: &["ANTHROPIC_VERTEX_BASE_URL", "GOOGLE_VERTEX_BASE_URL"],
        route: "/projects/{project}/locations/{region}/publishers/anthropic/models/{model}:streamRawPredict",
        quirks: &[RefusesEffort(Effort::None), RefusesEffort(Effort::Minimal), VersionInBody],
        ..VERTEX
    },
    Vendor { default_model: Some("gemini-3.8-flash"), ..VERTEX },
    Vendor {
        name: "ollama",
        key_variables: &["OLLAMA_API_KEY"],
        url_variables: &["OLLAMA_BASE_URL", "OLLAMA_HOST"],
        origin: "http://127.0.0.1:11434",
        catalogs: &[],
        ..CHAT
    },
];

impl Vendor {
    /// The row of a provider that the operator names, by the value of its `_DIALECT`.
    pub fn speaking(dialect: &str) -> Option<Self> {
        Some(match dialect.to_ascii_lowercase().replace(['_', ' '], "-").as_str() {
            "chat" | "chat-completions" | "openai-compatible" => CHAT,
            "responses" | "openai" => RESPONSES,
            "anthropic" | "messages" => MESSAGES,
            "gemini" => GENERATE_CONTENT,
            _ => return None,
        })
    }

    /// The built-in row for a model.
    pub fn serving(name: &str, id: &str) -> Option<&'static Self> {
        VENDORS.iter().find(|vendor| vendor.name.eq_ignore_ascii_case(name) && id.contains(vendor.serves))
    }

    /// A service has its quirks under any name, as when `OPENAI_BASE_URL` leads to it.
    pub fn quirks_at(&self, origin: &str) -> Vec<Quirk> {
        let same = VENDORS.iter().filter(|vendor| vendor.origin == origin && vendor.dialect == self.dialect);
        let mut quirks: Vec<_> = same.chain([self]).flat_map(|vendor| vendor.quirks).copied().collect();
        // It has regional hosts too.
        quirks.extend(origin.ends_with("api.openai.com").then_some(LikeOpenAi));
        quirks
    }

    /// Whether it runs on this machine by default, and so needs no setting at all.
    pub fn is_local(&self) -> bool {
        self.origin.starts_with("http://")
    }
}
