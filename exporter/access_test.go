package exporter_test

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/otelsearch/otelsearch/internal/store"
	"github.com/otelsearch/otelsearch/internal/testkit/valkeytest"
	"github.com/otelsearch/otelsearch/stats"
)

// documented returns the ACL rules that follow a text in the docs.
func documented(t *testing.T, before string) []string {
	doc, err := os.ReadFile("../docs/valkey.md")
	if err != nil {
		t.Fatal(err)
	}
	rules := regexp.MustCompile(regexp.QuoteMeta(before) + "([^`\n]*)").FindSubmatch(doc)[1]
	return strings.Fields(strings.ReplaceAll(string(rules), `\|`, "|"))
}

// leastACL returns the rules that the docs give for a user.
func leastACL(t *testing.T, user string) []string {
	return documented(t, "ACL SETUSER "+user+" on >PASSWORD ")
}

func TestDocumentedACLAndDatabaseNumber(t *testing.T) {
	t.Parallel()
	for _, program := range []string{"valkey-server", "redis-server"} {
		t.Run(program, func(t *testing.T) {
			server := valkeytest.New(t)
			server.Program = program
			server.Start()
			version, _ := server.Do("INFO", "server").ToString()
			t.Log(regexp.MustCompile(`\w+_version:\S+`).FindAllString(version, 2))
			server.Do(append([]string{"ACL", "SETUSER", "writer", "on", ">p@ss/w#rd"}, leastACL(t, "writer")...)...)

			a, db := startApp(t, "valkey://writer:p%40ss%2Fw%23rd@"+server.Addr+"/3"), openDB(t, "valkey://"+server.Addr+"/3")
			a.search("e", 2)
			a.flush()
			db.wantCalls(today("e"), 2)

			server.Do("ACL", "SETUSER", "writer", "-hincrby")
			a.search("e", 1)
			if err := a.ForceFlush(t.Context()); err == nil || !strings.Contains(err.Error(), "may not run HINCRBY") {
				t.Errorf("flush without a permission: %v", err)
			}
			db.wantCalls(today("e"), 2)
			server.Do("ACL", "SETUSER", "writer", "+hincrby")
			a.flush()
			db.wantCalls(today("e"), 3)

			db.do("SET", today("bad").Hash, "x")
			a.search("bad", 1)
			if err := a.ForceFlush(t.Context()); err == nil || !strings.HasSuffix(err.Error(), "is not a hash") {
				t.Errorf("flush to a bad key: %v", err)
			}
		})
	}
}

func TestDocumentedACLsWriteAndReadOnEveryTopology(t *testing.T) {
	t.Parallel()
	type topology struct {
		addr      string // the URL, after its login
		nodes     []*valkeytest.Server
		rules     []string
		sentinels []*valkeytest.Server
	}
	for name, start := range map[string]func(*testing.T) topology{
		"standalone": func(t *testing.T) topology {
			server := valkeytest.Start(t)
			return topology{server.Addr + "/3", []*valkeytest.Server{server}, nil, nil}
		},
		"cluster": func(t *testing.T) topology {
			nodes := valkeytest.StartCluster(t)
			return topology{nodes[0].Addr, nodes, documented(t, "| A cluster | `"), nil}
		},
		"sentinel": func(t *testing.T) topology {
			set := valkeytest.StartSentinel(t)
			set.Sentinel.Do(append([]string{"ACL", "SETUSER", "follower", "on", ">secret"}, leastACL(t, "follower")...)...)
			addr := set.Sentinel.Addr + "?master_set=stats&sentinel_username=follower&sentinel_password=secret"
			return topology{addr, []*valkeytest.Server{set.Primary}, documented(t, "| Sentinel's data nodes | `"), []*valkeytest.Server{set.Sentinel}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			on := start(t)
			for _, node := range on.nodes {
				for _, user := range []string{"writer", "reader"} {
					node.Do(slices.Concat([]string{"ACL", "SETUSER", user, "on", ">secret"}, leastACL(t, user), on.rules)...)
				}
			}
			a := startApp(t, "valkey://writer:secret@"+on.addr)
			for name := range strings.FieldsSeq("a b c d e f") {
				a.search(name, 1)
			}
			a.flush()

			reader, err := stats.NewReader(stats.WithURL("valkey://reader:secret@" + on.addr))
			if err != nil {
				t.Fatal(err)
			}
			defer reader.Close()
			result, err := reader.Read(t.Context(), stats.Query{HourDays: 1})
			if err != nil {
				t.Fatal(err)
			}
			if start := result.Days[0].Start; !start.Equal(layout.Day(time.Now())) {
				t.Errorf("the day starts at %v, which is not in the writer's zone", start)
			}
			if totals, _ := stats.Sum(result.Days); totals.Queries != 6 || len(result.Problems) > 0 || len(result.Days[0].Detail.Minutes) != 1 {
				t.Errorf("read %+v", result)
			}
			for _, node := range append(on.nodes, on.sentinels...) {
				wantNothingDenied(t, node)
			}
		})
	}
}

// wantNothingDenied allows only for CLIENT SETINFO, which a client does without.
func wantNothingDenied(t *testing.T, server *valkeytest.Server) {
	t.Helper()
	entries, _ := server.Do("ACL", "LOG").ToArray()
	for _, entry := range entries {
		fields, _ := entry.AsMap()
		if object, _ := new(fields["object"]).ToString(); object != "client|setinfo" {
			t.Errorf("the ACL denied %s", object)
		}
	}
}

func TestServerWithoutScriptsIsNotTakenForABadKey(t *testing.T) {
	t.Parallel()
	for _, program := range []string{"valkey-server", "redis-server"} {
		server := valkeytest.New(t, `rename-command EVAL ""`)
		server.Program = program
		server.Start()
		a := startApp(t, server.Addr)
		a.search("e", 1)
		err := a.ForceFlush(t.Context())
		wantUnwritten(t, err, 1)
		if errors.Is(err, store.ErrBadKey) || !strings.Contains(err.Error(), "'EVAL': the server has this command disabled") {
			t.Error(err)
		}
	}
}

func TestWrongPasswordIsReportedButNotShown(t *testing.T) {
	t.Parallel()
	a := startApp(t, "valkey://:hunter2@"+valkeytest.Start(t, "requirepass other").Addr)
	a.search("e", 1)
	err := a.ForceFlush(t.Context())
	wantUnwritten(t, err, 1)
	if said := err.Error() + a.log.String(); !strings.Contains(said, "WRONGPASS") || strings.Contains(said, "hunter2") {
		t.Error(said)
	}
}

func TestUnixSocket(t *testing.T) {
	dir, err := os.MkdirTemp("", "s") //nolint:usetesting // a socket's path must be short
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(dir)
	server := valkeytest.Start(t, "unixsocket "+dir+"/s")
	a := startApp(t, "unix://"+dir+"/s")
	a.search("e", 1)
	a.flush()
	openDB(t, server.Addr).wantCalls(today("e"), 1)
}

func TestTLS(t *testing.T) {
	t.Parallel()
	donor := httptest.NewTLSServer(nil) // for its self-signed certificate
	donor.Close()
	key, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	file, addr := filepath.Join(t.TempDir(), "tls.pem"), valkeytest.FreeAddr(t)
	both := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	if err := os.WriteFile(file, both, 0o600); err != nil {
		t.Fatal(err)
	}
	server := valkeytest.Start(t, "tls-port "+valkeytest.Port(addr), "tls-cert-file "+file, "tls-key-file "+file, "tls-auth-clients no")

	strict := startApp(t, "valkeys://"+addr)
	strict.search("e", 1)
	if err := strict.ForceFlush(t.Context()); err == nil || !strings.Contains(err.Error(), "certificate") {
		t.Errorf("flush to an unknown authority: %v", err)
	}
	a := startApp(t, "rediss://"+addr+"?skip_verify=true")
	a.search("e", 2)
	a.flush()
	openDB(t, server.Addr).wantCalls(today("e"), 2)
}

func TestSentinelAddressWithoutMasterSetIsExplained(t *testing.T) {
	t.Parallel()
	sentinel := valkeytest.New(t)
	sentinel.Start("--sentinel")
	a := startApp(t, sentinel.Addr)
	a.search("e", 1)
	if err := a.ForceFlush(t.Context()); err == nil || !strings.Contains(err.Error(), "master_set") {
		t.Errorf("flush: %v", err)
	}
}
