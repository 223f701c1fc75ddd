package cli

import "testing"

func TestRequestRulesAddCheckRemove(t *testing.T) {
	s := newListSession(t)
	s.sbx("allow add a.test --methods get,head --paths /repos/me/* --paths /user", 0, "allowed a.test GET,HEAD /repos/me/*,/user (default.toml:2)", "!sbx:")
	s.sbx("allow add a.test --methods HEAD --methods GET --paths /user,/repos/me/*", 0, "is allowed already")
	s.sbx("deny add a.test --paths /repos/me/secret/*", 0, "denied a.test /repos/me/secret/*")
	s.sbx("allow list", 0, "a.test GET,HEAD /repos/me/*,/user")
	s.sbx("allow list --json", 0, `"methods":["GET","HEAD"],"paths":["/repos/me/*","/user"]`)

	s.sbx("check a.test", 0, "it is restricted", "deny a.test /repos/me/secret/*")
	s.sbx("check a.test --json", 0, `"limits":[{`)
	s.sbx("check https://a.test/repos//me/x?y#z", 0, "GET a.test:443/repos/me/x is allowed by", "!restricted")
	s.sbx("check https://a.test/repos/meat", 1, "only some requests")
	s.sbx("check https://a.test/user --method post", 1, "to allow it: sbx allow add a.test --methods POST --paths /user")
	s.sbx("check https://a.test/user --method post --json", 1, `"method":"POST","path":"/user","verdict":"denied","reason":"request"`)
	s.sbx("check https://a.test/repos/me/Secret", 1, "sbx deny remove a.test --paths '/repos/me/secret/*'")
	s.sbx("check https://a.test/repos/me/..;/you", 1, "ambiguous")

	s.sbx("allow add a.test", 0, "lifts the limits of")
	s.sbx("check https://a.test/x --method PUT", 0, "has no effect")
	s.sbx("check https://a.test/repos/me/secret", 1)
	s.sbx("allow add a.test --methods PUT", 0, `"a.test PUT" has no effect`)
	s.sbx("allow remove a.test", 0, "removed a.test from", "some requests to a.test are still allowed")
	s.sbx("check https://a.test/x --method POST", 1, "!no effect")
	s.sbx("allow remove a.test --methods GET", 1, `has no allow rule "a.test GET"`)
	s.sbx("allow remove a.test --methods PUT", 0, "removed a.test PUT", "!removed a.test GET")
	s.sbx("allow remove a.test", 0, "removed a.test GET,HEAD", "!still")
	s.sbx("deny remove a.test --paths /repos/me/secret/*", 0)
	s.sbx("allow list", 0, "no rule is in force")
}

func TestBadRequestFlagsChangeNothing(t *testing.T) {
	s := newListSession(t)
	s.sbx("allow add a.test --methods=", 2, "not an HTTP method")
	s.sbx("allow add a.test --paths=", 2, "path is empty")
	s.sbx("allow add a.test --paths user", 2, "slash")
	s.sbx("allow add @github --methods GET", 2, "a preset takes no")
	s.sbx("check a.test --method GET,PUT", 2, "not an HTTP method")
	s.sbx("allow list", 0, "no rule is in force")
}

func TestWiderRulesSayWhatTheyOverride(t *testing.T) {
	s := newListSession(t)
	s.sbx("allow add @github-readonly *.a.test:22", 0, "!sbx:")
	s.sbx("allow add github.com:22", 0, "!lifts")
	s.sbx("allow add @github", 0, "github.com now allows every request")
	s.sbx("allow add *.a.test --methods GET", 0, "!sbx:")
	s.sbx("allow add x.a.test", 0, `lifts the limits of "*.a.test GET"`)
}
