package secret

import (
	"crypto/sha256"
	"regexp"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"
)

// probeCommand stands in for the name of a command, and is no variable's or header's.
const probeCommand = "=command"

// guesses remembers the latest answers by a digest, so that a value which is shown often is judged once.
var guesses, _ = lru.New[[sha256.Size]byte, bool](50_000) // it fails only for a size below 1

// looksSecret reports whether a value that nobody has marked should be masked.
func looksSecret(name, value string) bool {
	key := sha256.Sum256([]byte(name + "\x00" + value))
	secret, known := guesses.Get(key)
	if !known {
		secret = guess(name, value)
		guesses.Add(key, secret)
	}
	return secret
}

var (
	wordBreak = regexp.MustCompile(`([a-z0-9])([A-Z])|([A-Za-z])([0-9])`)
	separator = regexp.MustCompile(`[^a-z0-9]+`)

	// These match a name written as lower-case words joined by underscores.
	// A leading "key" does not count: API_KEY is a secret, KEY_PREFIX is not.
	secretWords = regexp.MustCompile(`passw(or)?d|passphrase|passcode|secret|token|credential|authorization|apikey` +
		`|(^|_)(creds|sas|pat|salt|pepper|pin)(_|$)|(pass|pwd|pw)(_|$)|.keys?(_|$)|^keys?$|(^|_)(auth|cookie)(_header)?$`)
	// These name an address that often has a secret in it.
	connectionWords = regexp.MustCompile(`conn(ection)?_?str|webhook|(^|_)dsn(_|$)`)
	ordinaryWords   = regexp.MustCompile(`bypass|compass|monkey|hockey|hotkey|tokenizer|key_?(vault|prefix|name)|(partition|sort|routing|primary_table)_key`)
	// A name such as TOKEN_TTL or SECRET_NAME is only about a secret.
	aboutWords = regexp.MustCompile(`^(max|min)_(?:[a-z]+_)?tokens$|_(ttl|seconds|minutes|hours|days|timeout|length|size|limit|rounds|enabled|expiry|expiration|expires_in|lifetime` +
		`|name|type|mode|method|algorithm|issuer|audience|scopes?|provider|policy|host|domain|port|file|path|dir)$`)
	// These name a value that is random and public, if it is hexadecimal.
	digestWords = regexp.MustCompile(`(^|_)(commit|sha|digest|checksum|revision|version|release|build|image|tag|thumbprint|fingerprint|id)(_(hash|full|short|long|number|\d+))?$`)

	nothing     = regexp.MustCompile(`^(?i:|""|''|null|nil|none|undefined|true|false|yes|no|on|off|0|1)$`)
	filePath    = regexp.MustCompile(`^(?:(?:\.{1,2}|~)?/|[A-Za-z]:\\)[\w.][\w.-]*(?:[/\\][\w./\\ -]*)?$|^(?:[\w.-]+/)+[\w.-]+\.(?:json|pem|key|crt|pfx|p12|txt|ya?ml)$`)
	webAddress  = regexp.MustCompile(`^(?i:[a-z][a-z0-9+:.-]*://)\S+$`)
	hostAndPort = regexp.MustCompile(`^(?:localhost|[a-z][a-z0-9-]*(?:\.[a-z0-9-]+)+|\d+(?:\.\d+){3}):\d{2,5}$`)
	nameAndPort = regexp.MustCompile(`^[\w.-]+:\d{2,5}$`)
	// A connection string is a host or a NAME=VALUE pair, and then more pairs.
	connectionString = regexp.MustCompile(`^(?:[\w.-]+(?::\d+)?|[\w ]+=[^;,]*(?:,\d+)?)(?:[;, ][\w ]+=[^;,]*)+;?$`)
	uuid             = regexp.MustCompile(`(?i)\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b`)
	hexDigest        = regexp.MustCompile(`\b[0-9a-fA-F]{16,}\b`)
)

func guess(name, value string) bool {
	if value = strings.TrimSpace(value); nothing.MatchString(value) || isExpansion(value) || vaultReference.MatchString(value) {
		return false
	} else if name == probeCommand {
		return hasCredential(value) || hasPasswordFlag(value) || isRandom(value)
	}
	words := separator.ReplaceAllString(strings.ToLower(wordBreak.ReplaceAllString(name, "${1}${3}_${2}${4}")), "_")
	named := secretWords.MatchString(ordinaryWords.ReplaceAllString(words, "x")) && !aboutWords.MatchString(words)
	connects := connectionWords.MatchString(words) && !aboutWords.MatchString(words)
	if named && !isPlace(value) || connects && !isPlace(value) && !connectionString.MatchString(value) && !nameAndPort.MatchString(value) {
		return true
	}
	text := imageDigest.ReplaceAllString(value, "")
	if !named && digestWords.MatchString(words) {
		text = hexDigest.ReplaceAllString(text, "")
	}
	return isRandom(text) || isEncoded(value) || hasCredential(value)
}

// isPlace reports whether a value is a path or an address, with no token in it.
func isPlace(value string) bool {
	if webAddress.MatchString(value) {
		return !uuid.MatchString(value) || signInAddress.MatchString(value)
	}
	return filePath.MatchString(value) || hostAndPort.MatchString(value)
}

var (
	imageDigest    = regexp.MustCompile(`@sha256:[0-9a-f]{64}`)
	vaultReference = regexp.MustCompile(`(?i)^@Microsoft\.KeyVault\((?:SecretUri=https://[\w.-]+/secrets/[\w/-]+|(?:(?:VaultName|SecretName|SecretVersion)=[\w-]+;? ?)+)\)$`)
	// The UUID in such an address is a tenant's.
	signInAddress = regexp.MustCompile(`^https://(?:login|sts)\.`)
)
