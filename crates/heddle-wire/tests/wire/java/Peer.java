import java.io.ByteArrayInputStream;
import java.io.DataInputStream;
import java.lang.reflect.Proxy;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.security.PrivilegedExceptionAction;
import java.util.Arrays;
import java.util.HexFormat;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.ipc.Server;
import org.apache.hadoop.net.NetUtils;
import org.apache.hadoop.security.Credentials;
import org.apache.hadoop.security.SecurityUtil;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.security.token.SecretManager;
import org.apache.hadoop.security.token.Token;
import org.apache.hadoop.security.token.TokenIdentifier;
import org.apache.hadoop.yarn.api.ApplicationClientProtocol;
import org.apache.hadoop.yarn.api.ApplicationMasterProtocol;
import org.apache.hadoop.yarn.api.protocolrecords.GetApplicationReportRequest;
import org.apache.hadoop.yarn.api.protocolrecords.RegisterApplicationMasterRequest;
import org.apache.hadoop.yarn.api.protocolrecords.RegisterApplicationMasterResponse;
import org.apache.hadoop.yarn.api.records.ApplicationId;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.exceptions.ApplicationNotFoundException;
import org.apache.hadoop.yarn.exceptions.InvalidApplicationMasterRequestException;
import org.apache.hadoop.yarn.ipc.YarnRPC;
import org.apache.hadoop.yarn.security.AMRMTokenIdentifier;

/**
 * Hadoop's side of the conversation, printing what it sees. It reads the credentials that it is given, calls an open
 * and a guarded port, then serves AMs until standard input ends.
 */
public class Peer {
  private static final Configuration CONF = new YarnConfiguration();
  private static final YarnRPC RPC = YarnRPC.create(CONF);

  public static void main(String[] args) throws Exception {
    InetSocketAddress open = NetUtils.createSocketAddr(args[0]);
    InetSocketAddress guarded = NetUtils.createSocketAddr(args[1]);
    Credentials credentials = new Credentials();
    credentials.readTokenStorageStream(new DataInputStream(new ByteArrayInputStream(HexFormat.of().parseHex(args[2]))));

    for (String alias : new String[] {"master", "node", "container"}) {
      Token<?> token = credentials.getToken(new Text(alias));
      TokenIdentifier identifier = token.decodeIdentifier();
      boolean genuine = Arrays.equals(Keys.password(identifier), token.getPassword());
      System.out.println(identifier.getKind() + " " + identifier.getUser().getUserName() + " " + genuine);
    }

    UserGroupInformation user = UserGroupInformation.createRemoteUser("ada");
    user.doAs((PrivilegedExceptionAction<Void>) () -> askForReport(open));
    // Holding a token makes a client open with SASL on every port.
    user = UserGroupInformation.createRemoteUser("bob");
    Token<?> token = credentials.getToken(new Text("master"));
    SecurityUtil.setTokenService(token, guarded);
    user.addToken(token);
    user.doAs((PrivilegedExceptionAction<Void>) () -> askForReport(open));
    user.doAs((PrivilegedExceptionAction<Void>) () -> register(guarded));

    serve();
    System.exit(0);
  }

  private static Void askForReport(InetSocketAddress address) throws Exception {
    var client = (ApplicationClientProtocol) RPC.getProxy(ApplicationClientProtocol.class, address, CONF);
    try {
      client.getApplicationReport(GetApplicationReportRequest.newInstance(ApplicationId.newInstance(1, 1)));
    } catch (ApplicationNotFoundException exception) {
      System.out.println(exception.getMessage());
    }
    return null;
  }

  private static Void register(InetSocketAddress address) throws Exception {
    var client = (ApplicationMasterProtocol) RPC.getProxy(ApplicationMasterProtocol.class, address, CONF);
    var reply = client.registerApplicationMaster(RegisterApplicationMasterRequest.newInstance("", 0, ""));
    System.out.println(reply.getQueue() + " " + reply.getMaximumResourceCapability());
    return null;
  }

  private static void serve() throws Exception {
    Class<?> protocol = ApplicationMasterProtocol.class;
    Class<?>[] interfaces = {protocol};
    Object service = Proxy.newProxyInstance(protocol.getClassLoader(), interfaces, (self, method, args) -> {
      if (!method.getName().equals("registerApplicationMaster")) {
        throw new InvalidApplicationMasterRequestException("Not now");
      }
      String caller = UserGroupInformation.getCurrentUser().getUserName();
      return RegisterApplicationMasterResponse.newInstance(null, null, null, null, null, caller, null);
    });
    Configuration conf = new Configuration(CONF);
    conf.set("hadoop.security.authentication", "TOKEN");
    Server server = RPC.getServer(protocol, service, new InetSocketAddress("127.0.0.1", 0), conf, new Keys(), 1);
    server.start();
    System.out.println("127.0.0.1:" + server.getPort());
    System.in.read();
  }

  private static class Keys extends SecretManager<AMRMTokenIdentifier> {
    static byte[] password(TokenIdentifier identifier) {
      return createPassword(identifier.getBytes(), createSecretKey("a secret".getBytes(StandardCharsets.UTF_8)));
    }

    @Override
    protected byte[] createPassword(AMRMTokenIdentifier identifier) {
      return password(identifier);
    }

    @Override
    public byte[] retrievePassword(AMRMTokenIdentifier identifier) {
      return password(identifier);
    }

    @Override
    public AMRMTokenIdentifier createIdentifier() {
      return new AMRMTokenIdentifier();
    }
  }
}
