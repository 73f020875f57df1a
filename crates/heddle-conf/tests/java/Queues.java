import java.util.Locale;
import java.util.Objects;
import java.util.StringJoiner;
import java.util.TreeSet;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.yarn.LocalConfigurationProvider;
import org.apache.hadoop.yarn.api.records.QueueState;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.resourcemanager.RMContextImpl;
import org.apache.hadoop.yarn.server.resourcemanager.nodelabels.RMNodeLabelsManager;
import org.apache.hadoop.yarn.server.resourcemanager.placement.PlacementManager;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.capacity.AbstractLeafQueue;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.capacity.CSQueue;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.capacity.CapacityScheduler;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.capacity.QueuePath;

/** Prints one line for each folder: the leaves that Hadoop's scheduler makes of it, or `refused`. */
public class Queues {
  public static void main(String[] folders) {
    for (String folder : folders) {
      Configuration conf = new YarnConfiguration();
      conf.addResource(new Path(folder, "yarn-site.xml"));
      RMNodeLabelsManager labels = new RMNodeLabelsManager();
      labels.init(conf);
      RMContextImpl context = new RMContextImpl();
      context.setNodeLabelManager(labels);
      context.setQueuePlacementManager(new PlacementManager());
      context.setConfigurationProvider(new LocalConfigurationProvider());
      context.setYarnConfiguration(conf);
      CapacityScheduler scheduler = new CapacityScheduler();
      context.setScheduler(scheduler);
      scheduler.setRMContext(context);
      scheduler.setConf(conf);
      try {
        scheduler.init(conf);
        String path = conf.get("test.create");
        System.out.println(path == null ? describe(scheduler.getRootQueue()) : create(scheduler, path));
      } catch (RuntimeException refusal) {
        System.err.println(refusal);
        System.out.println("refused");
      }
    }
    System.exit(0);
  }

  static String create(CapacityScheduler scheduler, String path) {
    try {
      return describe(scheduler.getCapacitySchedulerQueueManager().createQueue(new QueuePath(path)));
    } catch (Exception refusal) {
      System.err.println(refusal);
      return "not made";
    }
  }

  static String describe(CSQueue queue) {
    if (queue instanceof AbstractLeafQueue leaf) {
      return String.format(
          Locale.ROOT,
          "%s %s gpu=%s stopped=%b user=%.2fx%.1f u=%.1f am=%.2f size=%d/%d labels=%s label=%s life=%d/%d"
              + " parallel=%d priority=%d/%d order=%s preemptable=%b",
          leaf.getQueueShortName(),
          share(leaf, ""),
          share(leaf, "gpu"),
          leaf.getState() == QueueState.STOPPED,
          leaf.getUserLimit() / 100,
          leaf.getUserLimitFactor(),
          leaf.getUserWeights().getByUser("u"),
          leaf.getMaxAMResourcePerQueuePercent(),
          leaf.getMaximumAllocation().getMemorySize(),
          leaf.getMaximumAllocation().getVirtualCores(),
          String.join(",", new TreeSet<>(leaf.getAccessibleNodeLabels())),
          Objects.toString(leaf.getDefaultNodeLabelExpression(), ""),
          leaf.getDefaultApplicationLifetime() > 0 ? leaf.getDefaultApplicationLifetime() : -1,
          leaf.getMaximumApplicationLifetime() > 0 ? leaf.getMaximumApplicationLifetime() : -1,
          leaf.getMaxParallelApps() < Integer.MAX_VALUE ? leaf.getMaxParallelApps() : -1,
          leaf.getPriority().getPriority(),
          leaf.getDefaultApplicationPriority().getPriority(),
          leaf.getOrderingPolicy().getConfigName(),
          !leaf.getPreemptionDisabled());
    }
    StringJoiner leaves = new StringJoiner("; ");
    queue.getChildQueues().stream().map(Queues::describe).sorted().forEach(leaves::add);
    return leaves.toString();
  }

  /** As configured, since the cluster is empty. */
  static String share(CSQueue queue, String label) {
    var shares = queue.getQueueCapacities();
    var quotas = queue.getQueueResourceQuotas();
    float maximum = shares.getExistingNodeLabels().contains(label) ? shares.getMaximumCapacity(label) : 1;
    float capacity = shares.getCapacity(label);
    if (label.isEmpty() && !((AbstractLeafQueue) queue).getQueueContext().getConfiguration().isLegacyQueueMode()) {
      // In this mode those fractions are worked out from the amounts, which are all zero.
      capacity = (float) queue.getConfiguredCapacityVector(label).getMemory() / 100;
      double most = queue.getConfiguredMaxCapacityVector(label).getMemory();
      maximum = most > 0 ? (float) most / 100 : 1;
    }
    boolean absolute = quotas.getConfiguredMinResource(label).getMemorySize() > 0;
    String guarantee =
        shares.getWeight(label) >= 0
            ? String.format(Locale.ROOT, "%.1fw", shares.getWeight(label))
            : amount(quotas.getConfiguredMinResource(label), capacity);
    return guarantee + ".." + amount(quotas.getConfiguredMaxResource(label), absolute ? 1 : maximum);
  }

  static String amount(Resource absolute, float fraction) {
    return absolute.getMemorySize() > 0
        ? absolute.getMemorySize() + "/" + absolute.getVirtualCores()
        : String.format(Locale.ROOT, "%.3f", fraction);
  }
}
