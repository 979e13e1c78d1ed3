package cli

import (
	"cmp"
	"maps"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/report"
)

// connectionFlags are kubectl's flags for finding and entering a cluster.
type connectionFlags struct {
	kubeconfig     string
	overrides      clientcmd.ConfigOverrides
	maxConcurrency int
}

func (f *connectionFlags) register(root *cobra.Command) {
	flags := root.PersistentFlags()
	names := clientcmd.RecommendedConfigOverrideFlags("")
	names.ClusterOverrideFlags.APIServer.ShortName = "s"
	// Each command declares -n itself, since some take several namespaces and some none.
	names.ContextOverrideFlags.Namespace = clientcmd.FlagInfo{}
	// Basic authentication is gone from Kubernetes, and --password would be taken for the repository's.
	names.AuthOverrideFlags.Username, names.AuthOverrideFlags.Password = clientcmd.FlagInfo{}, clientcmd.FlagInfo{}
	clientcmd.BindOverrideFlags(&f.overrides, flags, names)
	flags.VisitAll(func(flag *pflag.Flag) { flag.Hidden = flag.Name != clientcmd.FlagContext })
	flags.Lookup(clientcmd.FlagContext).Usage = "kubeconfig context to use; kubectl's other connection flags work too"
	flags.StringVar(&f.kubeconfig, clientcmd.RecommendedConfigPathFlag, "", "path of the kubeconfig file")
	flags.IntVar(&f.maxConcurrency, "max-concurrency", cluster.DefaultConcurrency,
		"most API requests at once; fewer are sent while the server throttles")
	_ = root.RegisterFlagCompletionFunc(clientcmd.FlagContext, f.completeContexts)
}

func (f *connectionFlags) loader(context string) clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = f.kubeconfig
	overrides := f.overrides
	overrides.CurrentContext = cmp.Or(context, overrides.CurrentContext)
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &overrides)
}

// restConfig loads a context, by default the one that the flags choose, and returns its name too.
func (f *connectionFlags) restConfig(context string) (*rest.Config, string, error) {
	loader := f.loader(context)
	file, err := loader.RawConfig()
	if err != nil {
		return nil, "", report.Refusef("read the kubeconfig: %w; check --kubeconfig and KUBECONFIG", err)
	}
	name := cmp.Or(context, f.overrides.CurrentContext, file.CurrentContext)
	if _, ok := file.Contexts[name]; name != "" && !ok {
		hint := report.DidYouMean(name, slices.Collect(maps.Keys(file.Contexts)))
		return nil, "", report.Refusef("the kubeconfig has no context %q%s", name, cmp.Or(hint, "; list them with 'kubectl config get-contexts'"))
	}
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, "", report.Refusef("no cluster is configured; set KUBECONFIG, or give --kubeconfig and --context")
	}
	if err != nil {
		return nil, "", report.Refusef("the kubeconfig is not usable: %w", err)
	}
	return config, name, nil
}

// namespace returns that of the context. A kubeconfig that cannot be read is for connect to name.
func (f *connectionFlags) namespace() string {
	namespace, _, _ := f.loader("").Namespace()
	return cmp.Or(namespace, metav1.NamespaceDefault)
}

// connect returns a client for the cluster that the flags choose.
func (f *connectionFlags) connect() (*cluster.Client, error) { return f.connectTo("") }

// connectTo returns a client for a named context.
func (f *connectionFlags) connectTo(context string) (*cluster.Client, error) {
	if f.maxConcurrency < 1 {
		return nil, report.Refusef("--max-concurrency must be at least 1")
	}
	config, name, err := f.restConfig(context)
	if err != nil {
		return nil, err
	}
	client, err := cluster.New(config, cluster.Options{Name: name, MaxConcurrency: f.maxConcurrency})
	return client, report.Refuse(err)
}

func (f *connectionFlags) completeContexts(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	file, _ := f.loader("").RawConfig()
	return slices.Sorted(maps.Keys(file.Contexts)), cobra.ShellCompDirectiveNoFileComp
}

func (f *connectionFlags) completeNamespaces(command *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
	var names []string
	if client, err := f.connect(); err == nil {
		namespaces, _ := client.ListAll(command.Context(), cluster.Namespaces.Resource, cluster.ListOptions{MetadataOnly: true})
		for _, namespace := range namespaces {
			names = append(names, namespace.Key.Name)
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
