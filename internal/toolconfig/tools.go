package toolconfig

// A tool is all that sbx knows of one package manager or version manager.
//
// Its patterns match a whole key, in any case. A key is a setting's path in its
// file, joined by dots, or a variable's name without the prefix. A pattern's
// group is a scope: a login is for the registry of the same scope, unless that is a URL itself.
type tool struct {
	name   string
	preset string // for the projects that use it

	roots      []string          // what it has installed, below the home; none holds credentials
	rootVars   []string          // variables that name such a directory elsewhere
	movedRoots map[string]string // where one of roots is instead, as for a file
	installTo  string            // where it puts the user's programs, below the home

	caches []string // below the home; they are safe to start a checkout with

	files     []file
	variables []string          // "PREFIX_*", or a whole name
	expands   bool              // it puts variables in for ${NAME}
	inside    map[string]string // variables to set if it has settings

	registries string // keys whose values are a registry's URLs
	logins     string // keys whose values are a credential
	encoded    string // those of logins that are a password in base64
	pairs      string // those that are USER:PASSWORD, perhaps in base64
	netrc      bool   // it looks for a registry's login in ~/.netrc
	gitHosts   string // keys whose values are patterns of the paths that it fetches with git

	authorities  string // keys that name a file of CAs
	authorityVar string // the variable that overrides those, and that sbx would set
	dropped      string // keys that say where it writes, or that only publishing needs
	relative     string // keys whose values are paths from the file's directory
	outputs      string // keys that name where it puts the project's own files
	harmless     string // keys that only sound like a credential, or like something to read
}

// A file is a place of a tool's settings.
type file struct {
	path   string // below the home; it may be a glob
	format format
	moved  []string // where it is instead; the first whose variable is set counts
	above  bool     // it also counts in each directory between the home and the project

	installed bool // it is a part of a toolchain, so its copy takes its place wherever that is
}

var tools = []tool{
	{
		name: "npm", preset: "npm",
		roots:  []string{".bun/install/global"},
		caches: []string{".npm", ".local/share/pnpm/store", ".bun/install/cache"},
		files: []file{
			{path: ".npmrc", format: npmrc, moved: []string{"$NPM_CONFIG_USERCONFIG", "$npm_config_userconfig"}},
			{path: ".nvm/versions/node/*/etc/npmrc", format: npmrc, moved: []string{"$NVM_DIR/versions/node/*/etc/npmrc"}, installed: true},
			{path: ".local/share/mise/installs/node/*/etc/npmrc", format: npmrc, moved: []string{"$MISE_DATA_DIR/installs/node/*/etc/npmrc"}, installed: true},
			{path: ".asdf/installs/nodejs/*/etc/npmrc", format: npmrc, moved: []string{"$ASDF_DATA_DIR/installs/nodejs/*/etc/npmrc"}, installed: true},
			{path: ".local/share/fnm/node-versions/*/installation/etc/npmrc", format: npmrc, moved: []string{"$FNM_DIR/node-versions/*/installation/etc/npmrc"}, installed: true},
			{path: ".volta/tools/image/node/*/etc/npmrc", format: npmrc, moved: []string{"$VOLTA_HOME/tools/image/node/*/etc/npmrc"}, installed: true},
			{path: ".nodenv/versions/*/etc/npmrc", format: npmrc, moved: []string{"$NODENV_ROOT/versions/*/etc/npmrc"}, installed: true},
			{path: ".config/pnpm/rc", format: npmrc},
			{path: ".config/pnpm/auth.ini", format: npmrc},
			{path: ".config/pnpm/config.yaml", format: yamlFile},
			{path: ".yarnrc", format: yarnrc, above: true},
		},
		variables:   []string{"npm_config_*", "NPM_CONFIG_*", "pnpm_config_*", "PNPM_CONFIG_*"},
		expands:     true,
		registries:  `registry|(@.+):registry|registries\.(.+)`,
		logins:      `(?:(//.+):)?_(?:authToken|auth|password)`,
		encoded:     `.*_password`,
		pairs:       `.*_auth`,
		authorities: `(?:.+:)?cafile`,
		dropped:     `cache|(?:global|local).prefix|.*(?:dir|folder)|tmp|(?:user|global)config|init.module|node.gyp|user.agent|npm.version|lastUpdateCheck|sign.git.*`,
		relative:    `yarn-path`,
		harmless:    `prefix|auth.type|init.author.*|.*:(?:username|email)`,
	},
	{
		name: "yarn", preset: "npm",
		caches:      []string{".yarn/berry"},
		files:       []file{{path: ".yarnrc.yml", format: yamlFile, above: true}},
		variables:   []string{"YARN_*"},
		expands:     true,
		registries:  `registry|(?:npmScopes\.(.+)\.)?npm.?Registry.?Server`,
		logins:      `(?:npm(?:Scopes|Registries)\.(.+)\.)?npm.?Auth.?(?:Token|Ident)`,
		pairs:       `.*Ident`,
		authorities: `.*ca.?file.?path`,
		relative:    `yarnPath|plugins(?:\.path)?`,
		dropped:     `.*folder`,
	},
	{
		name: "pip", preset: "pypi",
		roots: []string{".local/share/pipx/venvs", ".local/pipx/venvs"}, installTo: ".local/bin",
		files: []file{
			{path: ".config/pip/pip.conf", format: pipConf, moved: []string{"$PIP_CONFIG_FILE"}},
			{path: ".pip/pip.conf", format: pipConf},
		},
		variables:   []string{"PIP_*"},
		registries:  `(?:\w+\.)?(?:(?:extra.)?index.url|find.links)`,
		netrc:       true,
		authorities: `(?:\w+\.)?cert`, authorityVar: "PIP_CERT",
		dropped:  `(?:\w+\.)?(?:cache.dir|config.file|log|src)`,
		harmless: `.*keyring.provider`,
	},
	{
		name: "uv", preset: "pypi",
		roots:    []string{".local/share/uv/python", ".local/share/uv/tools"},
		caches:   []string{".local/share/uv/python"},
		rootVars: []string{"UV_PYTHON_INSTALL_DIR", "UV_TOOL_DIR"},
		files: []file{
			{path: ".config/uv/uv.toml", format: tomlFile, moved: []string{"$UV_CONFIG_FILE"}},
			{path: ".config/uv/.python-version", format: plainText},
			{path: ".local/share/uv/credentials/credentials.toml", format: tomlFile, moved: []string{"$UV_CREDENTIALS_DIR/credentials.toml"}},
		},
		variables:  []string{"UV_*"},
		registries: `index\.(.+)\.url|(?:pip\.)?(?:(?:default.)?index|(?:extra.)?index.url|find.links)`,
		logins:     `(?:index|credential).(.+).(?:password|token)`,
		netrc:      true,
		dropped:    `.*dir|config.file|publish.*|run.recursion.depth|internal.*`,
		outputs:    `project.environment`,
		harmless:   `.*(?:keyring.provider|authenticate|username)|cache.keys.*`,
	},
	{
		name: "cargo", preset: "cargo",
		roots: []string{".rustup"}, rootVars: []string{"RUSTUP_HOME"}, installTo: ".cargo/bin",
		caches: []string{".cargo/registry", ".cargo/git"},
		files: []file{
			{path: ".cargo/config.toml", format: tomlFile, moved: []string{"$CARGO_HOME/config.toml"}, above: true},
			{path: ".cargo/config", format: tomlFile, moved: []string{"$CARGO_HOME/config"}},
			{path: ".cargo/credentials.toml", format: tomlFile, moved: []string{"$CARGO_HOME/credentials.toml"}},
			{path: ".cargo/credentials", format: tomlFile, moved: []string{"$CARGO_HOME/credentials"}},
			{path: "rust-toolchain.toml", format: tomlFile, above: true},
		},
		variables:   []string{"CARGO_*", "RUSTUP_TOOLCHAIN", "RUSTUP_DIST_SERVER", "RUSTFLAGS"},
		registries:  `registries.(.+).index|source\.(.+)\.registry`,
		logins:      `registries.(.+).token`,
		authorities: `http.cainfo`, authorityVar: "CARGO_HTTP_CAINFO",
		dropped:  `home|(?:build.)?(?:target|build).dir|install.root|registry.token|(?:pkg|manifest)_.*`,
		harmless: `.*credential.providers?|.*\.rev`,
	},
	{
		name: "go", preset: "go",
		roots: []string{".goenv"}, rootVars: []string{"GOROOT", "GOENV_ROOT"}, installTo: "go/bin",
		caches: []string{"go/pkg"},
		files:  []file{{path: ".config/go/env", format: goEnv, moved: []string{"$GOENV"}}, {path: ".go-version", format: plainText, above: true}},
		variables: []string{
			"GOPROXY", "GOPRIVATE", "GONOPROXY", "GOSUMDB", "GONOSUMDB", "GOINSECURE", "GOVCS", "GOFLAGS", "GOTOOLCHAIN", "GOEXPERIMENT",
			"CGO_ENABLED", "GOENV_VERSION",
		},
		registries: `GOPROXY`,
		netrc:      true,
		gitHosts:   `GOPRIVATE|GONOPROXY`,
		dropped:    `GO(?:PATH|BIN|CACHE|MODCACHE|TMPDIR|AUTH)`,
		harmless:   `GOSUMDB`,
	},
	{
		name: "Maven", preset: "maven",
		roots: []string{".sdkman/candidates"}, rootVars: []string{"JAVA_HOME"},
		variables: []string{"MAVEN_HOME"},
		caches:    []string{".m2/repository", ".m2/wrapper"},
		files: []file{
			{path: ".m2/settings.xml", format: xmlFile},
			{path: ".m2/toolchains.xml", format: xmlFile},
			{path: ".sdkman/candidates/maven/*/conf/settings.xml", format: xmlFile, installed: true},
			{format: xmlFile, moved: []string{"$MAVEN_HOME/conf/settings.xml"}, installed: true},
		},
		expands:    true,
		registries: `.*\b(?:mirror|repository|pluginRepository)\.(.+)\.url`,
		logins:     `servers\.server\.(.+)\.(?:password|configuration\.httpHeaders\.property\..*value)`,
		dropped:    `localRepository`,
	},
	{
		name: "Gradle", preset: "maven",
		caches: []string{".gradle/caches", ".gradle/wrapper"},
		files: []file{
			{path: ".gradle/gradle.properties", format: properties, moved: []string{"$GRADLE_USER_HOME/gradle.properties"}},
			{path: ".gradle/init.gradle*", format: gradleScript, moved: []string{"$GRADLE_USER_HOME/init.gradle*"}},
			{path: ".gradle/init.d/*.gradle*", format: gradleScript, moved: []string{"$GRADLE_USER_HOME/init.d/*.gradle*"}},
		},
		variables:  []string{"ORG_GRADLE_PROJECT_*"},
		registries: `(.+?)[._]?(?:context|repo|repository)?[._]?url`,
		logins:     `(.+?)[._]?(?:password|token)`,
		dropped:    `signing.*|gradle\.publish.*`,
	},
	{
		name:       "mise",
		roots:      []string{".local/share/mise/installs", ".local/share/mise/plugins"},
		movedRoots: map[string]string{".local/share/mise/installs": "$MISE_DATA_DIR/installs", ".local/share/mise/plugins": "$MISE_DATA_DIR/plugins"},
		files: []file{
			{path: ".config/mise/config.toml", format: tomlFile, moved: []string{"$MISE_GLOBAL_CONFIG_FILE", "$MISE_CONFIG_DIR/config.toml"}},
			{path: ".config/mise/conf.d/*.toml", format: tomlFile, moved: []string{"$MISE_CONFIG_DIR/conf.d/*.toml"}},
			{path: "mise.toml", format: tomlFile, above: true},
			{path: ".mise.toml", format: tomlFile, above: true},
		},
		variables: []string{"MISE_*"},
		// Its record of trusted files stays outside, and in a sandbox it guards nothing.
		inside:   map[string]string{"MISE_TRUSTED_CONFIG_PATHS": "/"},
		dropped:  `(?:settings\.)?\w*dir|global.config.file|(?:settings\.)?trusted.config.paths|shell`,
		harmless: `tools\..*`,
	},
	{
		name: "asdf", roots: []string{".asdf"}, rootVars: []string{"ASDF_DATA_DIR", "ASDF_DIR"},
		files:     []file{{path: ".asdfrc", format: plainText, moved: []string{"$ASDF_CONFIG_FILE"}}, {path: ".tool-versions", format: plainText, above: true}},
		variables: []string{"ASDF_*"},
		dropped:   `.*dir|config.file`,
	},
	{
		name: "pyenv", roots: []string{".pyenv"}, rootVars: []string{"PYENV_ROOT"},
		files:     []file{{path: ".python-version", format: plainText, above: true}},
		variables: []string{"PYENV_VERSION", "VIRTUAL_ENV", "CONDA_PREFIX", "CONDA_DEFAULT_ENV"},
	},
	{
		name: "rbenv", roots: []string{".rbenv"}, rootVars: []string{"RBENV_ROOT"},
		files:     []file{{path: ".ruby-version", format: plainText, above: true}},
		variables: []string{"RBENV_VERSION"},
	},
	{
		name:      "nvm",
		roots:     []string{".nvm", ".volta", ".fnm", ".local/share/fnm", ".nodenv"},
		rootVars:  []string{"NVM_DIR", "VOLTA_HOME", "FNM_DIR", "NODENV_ROOT"},
		files:     []file{{path: ".nvmrc", format: plainText, above: true}, {path: ".node-version", format: plainText, above: true}},
		variables: []string{"NODENV_VERSION"},
	},
	{name: "terminfo", roots: []string{".terminfo"}, rootVars: []string{"TERMINFO"}},
}

// A Prefix recognises the directory above a "bin" as an installed toolchain by a
// glob in it, and says which of its parts the programs need.
type Prefix struct{ Marker, Parts string }

// Prefixes are the layouts of the toolchains that sbx knows.
var Prefixes = []Prefix{
	{"lib/node_modules", "lib include"},
	{"pyvenv.cfg", "lib lib64 include pyvenv.cfg"},
	{"conda-meta", "lib lib64 libexec include share ssl conda-meta"},
	{"lib/python3*", "lib lib64 include"},
	{"lib/rustlib", "lib libexec"},
	{"lib/ruby", "lib include"},
	{"pkg/tool", "pkg src lib go.env VERSION"},
	{"lib/modules", "lib conf include jmods release"},
	{"bin/m2.conf", "lib boot conf/logging"},
	{"lib/gradle-launcher*", "lib"},
	{"Cellar", "Cellar opt lib libexec include share etc"},
}

// LibraryVariables list directories of code, each with the globs by which such a directory is known.
var LibraryVariables = map[string][]string{
	"PYTHONPATH":      {"*.py", "*/__init__.py"},
	"NODE_PATH":       {"*.js", "*/package.json"},
	"RUBYLIB":         {"*.rb"},
	"GEM_HOME":        {"gems"},
	"GEM_PATH":        {"gems"},
	"PERL5LIB":        {"*.pm", "*/*.pm"},
	"LD_LIBRARY_PATH": {"*.so", "*.so.*"},
	"LIBRARY_PATH":    {"*.so", "*.a"},
	"CPATH":           {"*.h", "*/*.h"},
	"PKG_CONFIG_PATH": {"*.pc"},
	"CLASSPATH":       {"*.class", "*.jar"},
}
