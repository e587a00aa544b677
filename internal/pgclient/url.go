package pgclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

var (
	// If a password holds a bare @, / or ?, part of it is taken for a host or a
	// name, and would be repeated in errors.
	unambiguous = regexp.MustCompile(`^\w+://([^@/?#]*@)?[^@]*$`)
	schemaName  = regexp.MustCompile(`^\w{1,63}$`)
)

// Parse returns the settings of a pool for a URL, and the name of the schema in it.
func Parse(location string) (_ *pgxpool.Config, schema string, _ error) {
	config, err := pgxpool.ParseConfig(location)
	if err == nil && strings.HasPrefix(config.ConnConfig.Host, "/") && config.ConnConfig.RuntimeParams["hostaddr"] != "" {
		// With no host pgx has picked a Unix socket, and so left TLS out.
		config, err = pgxpool.ParseConfig(location + "&host=" + url.QueryEscape(config.ConnConfig.RuntimeParams["hostaddr"]))
	}
	if err != nil || !unambiguous.MatchString(location) {
		// pgx's own message may quote the URL.
		return nil, "", errors.New("the URL is not valid: write postgres://user:password@host:port/name?option=value, " +
			"percent-encode any @ / ? # or % in a password, and check each option and the files that it names")
	}
	conn := &config.ConnConfig.Config
	params := parameters(conn.RuntimeParams)
	name := cmp.Or(params.take("schema"), defaultSchema)
	if !schemaName.MatchString(name) {
		return nil, "", errors.New("the schema's name must be 1 to 63 letters, digits and underscores")
	}
	params["application_name"] = cmp.Or(params["application_name"], params.take("fallback_application_name"), "chainfollow")
	conn.ConnectTimeout = cmp.Or(conn.ConnectTimeout, ConnectTimeout)
	if err := cmp.Or(params.setDialer(conn), params.setAddresses(conn), params.dropUnused(conn)); err != nil {
		return nil, "", err
	}
	if !strings.Contains(location, "pool_max_conns=") {
		config.MaxConns = defaultConnections
	}
	config.PingTimeout = cmp.Or(config.PingTimeout, pingTimeout)
	config.AfterConnect = tune
	return config, name, nil
}

// parameters are those of a URL that pgx does not know, and would send to the
// server as settings. Some of them are meant for the client, as libpq has them.
type parameters map[string]string

func (p parameters) take(name string) string {
	defer delete(p, name)
	return p[name]
}

func (p parameters) setDialer(conn *pgconn.Config) (err error) {
	number := func(name, otherwise string) int {
		n, invalid := strconv.ParseUint(cmp.Or(p.take(name), otherwise), 10, 31)
		if invalid != nil {
			err = fmt.Errorf("the URL's %s must be a whole number", name)
		}
		return int(n)
	}
	dialer := net.Dialer{Timeout: conn.ConnectTimeout, KeepAlive: -1, KeepAliveConfig: net.KeepAliveConfig{
		Enable:   number("keepalives", "1") != 0,
		Idle:     time.Duration(number("keepalives_idle", "0")) * time.Second,
		Interval: time.Duration(number("keepalives_interval", "0")) * time.Second,
		Count:    number("keepalives_count", "0"),
	}}
	conn.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		c, err := dialer.DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &socket{Conn: c}, nil
	}
	return err
}

// setAddresses has each host reached at its hostaddr. Its name still serves TLS.
func (p parameters) setAddresses(conn *pgconn.Config) error {
	list := p.take("hostaddr")
	if list == "" {
		return nil
	}
	addresses, servers := strings.Split(list, ","), serversOf(conn)
	if len(addresses) != len(servers) {
		return errors.New("the URL's hostaddr must have one address for each host")
	}
	known := map[string][]string{}
	for i, address := range addresses {
		if address == "" {
			continue
		}
		if _, err := netip.ParseAddr(address); err != nil {
			return errors.New("the URL's hostaddr must hold IP addresses")
		}
		known[servers[i].host] = append(known[servers[i].host], address)
	}
	lookUp := conn.LookupFunc
	conn.LookupFunc = func(ctx context.Context, host string) ([]string, error) {
		if known[host] != nil {
			return known[host], nil
		}
		return lookUp(ctx, host)
	}
	return nil
}

type server struct {
	host string
	port uint16
}

// serversOf lists each once, where pgx may have it with TLS and again without.
func serversOf(conn *pgconn.Config) []server {
	servers := []server{{conn.Host, conn.Port}}
	for _, other := range conn.Fallbacks {
		servers = append(servers, server{other.Host, other.Port})
	}
	return slices.Compact(servers)
}

// dropUnused accepts the parameters of features that are missing here, unless
// they demand the feature.
func (p parameters) dropUnused(conn *pgconn.Config) error {
	for _, name := range []string{"gsslib", "gssdelegation", "sslcompression"} {
		delete(p, name)
	}
	if !slices.Contains([]string{"", "disable", "prefer"}, p.take("gssencmode")) {
		return errors.New("the URL's gssencmode must be disable or prefer, as there is no GSSAPI encryption: use sslmode")
	}
	if balance := p.take("load_balance_hosts"); balance != "" && balance != "disable" && (balance != "random" || len(serversOf(conn)) > 1) {
		return errors.New("the URL's load_balance_hosts must be disable, as reads from several servers could go back in time")
	}
	return nil
}
