package allowlists

// A Decision is a verdict with its grounds.
type Decision struct {
	Verdict Verdict
	Reason  Reason
	Rule    *Rule // nil if no rule matches; shared, and not to be changed

	// Inspect is true if rules about methods or paths apply to the target. Only
	// HTTP that can be read may then pass, and each request needs its own Query.
	Inspect bool
}

// Allowed reports whether the request may pass.
func (d Decision) Allowed() bool { return d.Verdict == Allowed || d.Verdict == Learned }

// Unsettled reports whether the request is denied only because no live rule
// matches. Nothing else may be learned, or asked about.
func (d Decision) Unsettled() bool {
	return d.Verdict == Denied && (d.Reason == ReasonUnlisted || d.Reason == ReasonExpired)
}

func listed(r *Rule) Decision { return Decision{Verdict: Allowed, Reason: ReasonListed, Rule: r} }

func denied(why Reason, r *Rule) Decision { return Decision{Verdict: Denied, Reason: why, Rule: r} }

// A Verdict is the outcome of a decision.
type Verdict string

// The verdicts.
const (
	Allowed Verdict = "allowed"
	Denied  Verdict = "denied"
	Learned Verdict = "learned" // passed under [Learning]; the reason is ReasonUnlisted or ReasonExpired
)

// A Reason is a short, stable word that explains a verdict.
type Reason string

// The reasons that [Set.Decide] gives.
const (
	ReasonListed         Reason = "listed"          // an allow rule matches
	ReasonUnlisted       Reason = "unlisted"        // no rule matches
	ReasonDenied         Reason = "denied"          // a deny rule matches
	ReasonExpired        Reason = "expired"         // only an expired allow rule matches
	ReasonPrivateAddress Reason = "private-address" // the name resolves to a guarded address
	ReasonRequest        Reason = "request"         // the method or the path is not allowed
	ReasonApproved       Reason = "approved"        // allowed, by a person
)

// The reasons that a proxy gives for what it sees itself.
const (
	ReasonServerName    Reason = "server-name"        // TLS in a tunnel asked for a host that is not allowed
	ReasonHostHeader    Reason = "host-header"        // so did plain HTTP on a captured connection
	ReasonHostPort      Reason = "host-port"          // allowed, by --host-port
	ReasonSelf          Reason = "self"               // the address is the proxy's own
	ReasonServe         Reason = "sbx-serve"          // the destination is `sbx serve`, or may be
	ReasonTooManyNames  Reason = "too-many-names"     // the run has used up its fake addresses
	ReasonUninspectable Reason = "uninspectable"      // it is not HTTP, or there is no CA to read it with
	ReasonCredential    Reason = "foreign-credential" // it carries a credential other than the host's secret
)

// The reasons for denying a request that was held in ask mode.
const (
	ReasonRefused          Reason = "refused"            // by a person
	ReasonTimedOut         Reason = "timed-out"          // nobody answered in time
	ReasonWithdrawn        Reason = "withdrawn"          // the client or its run ended first
	ReasonTooManyQuestions Reason = "too-many-questions" // too much of the run is waiting already
	ReasonAskFailed        Reason = "ask-failed"         // the question could not be stored or read
)
