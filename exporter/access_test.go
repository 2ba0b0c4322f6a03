package exporter_test

import (
	"crypto/x509"
	"encoding/pem"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/otelsearch/otelsearch/internal/testkit/valkeytest"
)

// leastACL returns the rules that the docs give for a writer.
func leastACL(t *testing.T) []string {
	doc, err := os.ReadFile("../docs/valkey.md")
	if err != nil {
		t.Fatal(err)
	}
	return strings.Fields(string(regexp.MustCompile(`ACL SETUSER writer on >PASSWORD (.*)`).FindSubmatch(doc)[1]))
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
			server.Do(append([]string{"ACL", "SETUSER", "writer", "on", ">p@ss/w#rd"}, leastACL(t)...)...)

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

func TestDocumentedACLOnACluster(t *testing.T) {
	t.Parallel()
	nodes := valkeytest.StartCluster(t)
	for _, node := range nodes {
		node.Do(append([]string{"ACL", "SETUSER", "writer", "on", ">secret", "+cluster|shards", "+cluster|slots", "+asking"}, leastACL(t)...)...)
	}
	a, db := startApp(t, "valkey://writer:secret@"+nodes[0].Addr), openDB(t, nodes[0].Addr)
	for name := range strings.FieldsSeq("a b c d e f") {
		a.search(name, 1)
		a.flush()
		db.wantCalls(today(name), 1)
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
