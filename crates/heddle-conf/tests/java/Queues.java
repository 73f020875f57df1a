import java.util.Locale;
import java.util.StringJoiner;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.yarn.LocalConfigurationProvider;
import org.apache.hadoop.yarn.api.records.QueueState;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.resourcemanager.RMContextImpl;
import org.apache.hadoop.yarn.server.resourcemanager.nodelabels.RMNodeLabelsManager;
import org.apache.hadoop.yarn.server.resourcemanager.placement.PlacementManager;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.capacity.CSQueue;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.capacity.CapacityScheduler;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.capacity.LeafQueue;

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
        System.out.println(describe(scheduler.getRootQueue()));
      } catch (RuntimeException refusal) {
        System.err.println(refusal);
        System.out.println("refused");
      }
    }
    System.exit(0);
  }

  static String describe(CSQueue queue) {
    if (queue instanceof LeafQueue leaf) {
      return String.format(
          Locale.ROOT,
          "%s %.3f..%.3f stopped=%b user=%.2fx%.1f u=%.1f am=%.2f apps=%d/%d size=%d/%d",
          leaf.getQueueShortName(),
          leaf.getCapacity(),
          leaf.getMaximumCapacity(),
          leaf.getState() == QueueState.STOPPED,
          leaf.getUserLimit() / 100,
          leaf.getUserLimitFactor(),
          leaf.getUserWeights().getByUser("u"),
          leaf.getMaxAMResourcePerQueuePercent(),
          leaf.getMaxApplications(),
          leaf.getMaxApplicationsPerUser(),
          leaf.getMaximumAllocation().getMemorySize(),
          leaf.getMaximumAllocation().getVirtualCores());
    }
    StringJoiner leaves = new StringJoiner("; ");
    queue.getChildQueues().stream().map(Queues::describe).sorted().forEach(leaves::add);
    return leaves.toString();
  }
}
