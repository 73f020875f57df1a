import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.yarn.conf.YarnConfiguration;

/** Prints the value that Hadoop reads for `k` in each folder, and a zero byte after it. */
public class Values {
  public static void main(String[] folders) {
    for (String folder : folders) {
      Configuration conf = new YarnConfiguration();
      conf.addResource(new Path(folder, "core-site.xml"));
      System.out.print(conf.get("k") + "\0");
    }
  }
}
